# UDG's recipe (Yang et al., ICCV 2021), for `osal train`. Needs a GPU, and the SC-OOD download in ./data.
# In the authors' code the boost never applies: --set learner.boost=1 reproduces that.
data: data/imglist/benchmark_cifar10/train_cifar10.txt
unlabeled: data/imglist/benchmark_cifar10/train_tin.txt
benchmark: data/imglist/benchmark_cifar10
separate_copies: false
encoder: resnet18-cifar
learner: {name: udg, warm_iterations: 0, clusters: 1000, purity: 0.8, outlier_purity: 0.8, boost: 2}
detector: msp
holdout: 0  # train on every label; the threshold then takes a second, cross-validated training
training:
  epochs: 100
  batch_size: 128
  optimizer: sgd
  nesterov: true
  lr: 0.1
  weight_decay: 5e-4
  schedule: cosine
  flip: true
  balanced: false
