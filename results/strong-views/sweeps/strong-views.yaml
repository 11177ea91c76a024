# Which strong view gives route I the gain that CPerb's Table III has: 11.9 points, and 21.7 at level 5. 4 runs a seed.
# It uses no target of PACS. Every setting of training is stated, so that no later default changes these runs.
title: CPerb's strong views on a small CIFAR-10
benchmark: {name: cifar10, corruptions: simple}
scale: medium
seeds: 1
backbone: wideresnet
image_size: 32
padding: 4
flip: true
optimiser: sgd
lr: 0.1
momentum: 0.9
nesterov: true
weight_decay: 0.0005
schedule: cosine
at_scale:
  medium: {wideresnet.depth: 10, wideresnet.width: 2, train_images: 5000, batch_size: 64, epochs: 60, eval_images: 1000}
rows:
  O: {method: erm}
  O+I colour: {method: cperb, routes: [O, I], consistency: false, strong_view: colour}
  O+I both: {method: cperb, routes: [O, I], consistency: false, strong_view: both}
  O+I colour-blur: {method: cperb, routes: [O, I], consistency: false, strong_view: colour-blur}
