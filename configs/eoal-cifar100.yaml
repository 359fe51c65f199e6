# EOAL's protocol (AAAI 2024): 20 known classes of CIFAR-100. Needs a GPU.
data: cifar100
known_classes: [crocodile, palm_tree, orange, rocket, pear, tractor, snail, chimpanzee, house, telephone, mushroom,
  man, dolphin, road, mountain, caterpillar, chair, lion, orchid, cattle]
separate_copies: false
initial: 40  # 8% of a class
budget: 1500
rounds: 10
strategy: eoal
encoder: resnet18-cifar:width=16
training:
  epochs: 300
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
