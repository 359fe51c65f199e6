# UDG's recipe (Yang et al., ICCV 2021), for `osal train`. Needs a GPU, and the SC-OOD download in ./data.
data: data/imglist/benchmark_cifar100/train_cifar100.txt
unlabeled: data/imglist/benchmark_cifar100/train_tin.txt
benchmark: data/imglist/benchmark_cifar100
separate_copies: false
encoder: wrn-28-2:widen=10
learner: {name: udg, warm_iterations: 0, clusters: 2000, purity: 0.7, outlier_purity: 0.9, boost: 1}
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
