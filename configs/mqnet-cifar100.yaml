# MQ-Net's protocol (NeurIPS 2022): 40 classes of CIFAR-100, drawn by the seed, in a pool that is 40% unknown. Needs a GPU.
# Departures: DINOv2 stands in for CSI; the start is 8 labels a class, not 500 random images.
data: cifar100
known: 40
unknown_share: 0.4
separate_copies: false
initial: 8
budget: 500
rounds: 9
strategy: mqnet
encoder: resnet18-cifar
aux_encoder: dinov2
training:
  epochs: 200
  min_steps: 20000
  batch_size: 64
  optimizer: sgd
  nesterov: false
  lr: 0.1
  weight_decay: 5e-4
  schedule: steps
  flip: true
  balanced: false
