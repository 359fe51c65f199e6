# LfOSA's protocol (CVPR 2022), from its authors' README: the first 20 classes of CIFAR-100. Needs a GPU.
# Departure: the network has no two-dimensional bottleneck.
data: cifar100
known_classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge, bus,
  butterfly, camel, can, castle, caterpillar, cattle]
separate_copies: false
initial: 40  # 8% of a class
budget: 1500
rounds: 9
strategy: lfosa
encoder: resnet18-cifar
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
