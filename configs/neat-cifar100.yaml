# NEAT's protocol (AAAI 2024): 20 known classes of CIFAR-100, drawn by the seed. Needs a GPU.
# Departures: DINOv2 stands in for CLIP; the optimiser is LfOSA's.
data: cifar100
known: 20
separate_copies: false
initial: 40  # 8% of a class
budget: 400
rounds: 10
strategy: neat
encoder: resnet18-cifar
aux_encoder: dinov2
training:
  epochs: 100
  min_steps: 1
  batch_size: 128
  optimizer: sgd
  nesterov: false
  lr: 0.01
  weight_decay: 5e-4
  schedule: halving
  halve_every: 0.2
  flip: true
  balanced: false
