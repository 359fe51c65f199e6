# PAL's protocol (Yang et al., NeurIPS 2023), as in its authors' README: two known classes of CIFAR-10. Needs a GPU.
# Departures: the classifier and the detector take the same 10,000 steps (there, 7,000 and 10,000); augmentation is a
# shift and a flip; those that `osal list pal-paper` names.
data: cifar10
known_classes: [airplane, automobile]
separate_copies: false
initial: 50
budget: 1500
rounds: 9
strategy: {name: pal-paper, meta_every: 1, meta_lr: 6e-5, look_ahead_lr: 0.01}
encoder: wrn-28-2
learner: ova
training:
  epochs: 1
  min_steps: 10000
  batch_size: 128
  optimizer: sgd
  nesterov: true
  lr: 0.01
  weight_decay: 5e-4
  schedule: constant
  flip: true
  balanced: false
  moving_average: 0.999
