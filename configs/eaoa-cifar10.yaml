# EAOA's protocol (CVPR 2025): four known classes of CIFAR-10. Needs a GPU.
data: cifar10
known_classes: [ship, bird, horse, deer]
separate_copies: false
initial: 50  # 1% of a class
budget: 1500
rounds: 10
strategy: {name: eaoa, known_margin: -25, unknown_margin: -7}
encoder: resnet18-cifar:width=16
training:
  epochs: 200
  min_steps: 1
  batch_size: 128
  optimizer: sgd
  nesterov: false
  lr: 0.01
  weight_decay: 5e-4
  schedule: halving
  flip: true
  balanced: false
