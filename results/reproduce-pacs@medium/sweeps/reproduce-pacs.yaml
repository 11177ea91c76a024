# Single-source PACS under Dassl's recipe, which EFDMix's and MixStyle's published numbers have. 24 runs a seed.
# Every setting of training is stated, so that no later default changes these runs.
title: PACS under Dassl's recipe
note: >-
  Dassl steps its cosine schedule once an epoch, where we do in every step, and resizes twice before it crops.
  The recipe behind the published ERM, DSU and CPerb is not known.
published: rivals
benchmark: pacs
seeds: 1
backbone: resnet18
optimiser: sgd
lr: 0.001
momentum: 0.9
nesterov: false
weight_decay: 0.0005
schedule: cosine
crop_area: 1
flip: true
recipe.translation: 0.5
at_scale:
  paper: {image_size: 224, batch_size: 64, epochs: 50, evaluations: 1}
  medium: {image_size: 112, batch_size: 64, epochs: 50, evaluations: 1}
rows:
  ERM: {method: erm}
  MixStyle: {method: mixstyle}
  EFDMix: {method: efdmix}
  DSU: {method: dsu}
  CPerb:
    method: {name: cperb, routes: [O, F, I, IF], lambda: 5, position: layer2, strong_view: colour}
    feature: {name: mixpatch, scope: batch}
  CPerb with RandAugment:
    method: {name: cperb, routes: [O, F, I, IF], lambda: 5, position: layer2, strong_view: both}
    feature: {name: mixpatch, scope: batch}
