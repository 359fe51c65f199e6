# E2OAL's protocol (CVPR 2026): 20 known classes of CIFAR-100. Needs a GPU.
# Departure: DINOv2 stands in for CLIP.
data: cifar100
known_classes: [crocodile, palm_tree, orange, rocket, pear, tractor, snail, chimpanzee, house, telephone, mushroom,
  man, dolphin, road, mountain, caterpillar, chair, lion, orchid, cattle]
separate_copies: false
initial: 40  # 8% of a class
budget: 1500
rounds: 10
strategy: e2oal
learner: e2oal
encoder: resnet50-cifar:width=16
aux_encoder: dinov2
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
