# The rivals on Digits, each with its own authors' batch, length and selection rule. 9 runs a seed.
# Every setting of training is stated, so that no later default changes these runs.
title: Digits under each method's own pipeline
note: >-
  All rows see the first 10,000 MNIST digits, enlarged with Lanczos, in [0, 1], and the MNIST-M of 9,001 images.
  The authors of ADA and M-ADA take digits 5,000 to 14,999. Those of ME-ADA, RandConv, ALT and AdvST enlarge bilinearly.
  Those of RandConv and ALT give the network [-1, 1], and test on the MNIST-M of 10,000 images.
published: rivals
benchmark: digits
seeds: 1
backbone: digitnet
image_size: 32
flip: false
optimiser: adam
lr: 0.0001
weight_decay: 0
schedule: constant
at_scale:
  paper: {batch_size: 32, steps: 10000, evaluations: 1}
rows:
  ERM: {method: erm}
  ADA:
    method: {name: ada, distance_weight: 1}
    at_scale:
      paper: {ada.phases: 6, ada.interval: 0.01, ada.inner_steps: 15, ada.inner_lr: 0.03125}
  M-ADA:
    method: {name: m-ada, distance_weight: 1, relaxation_weight: 2000, meta_lr: 0.0001}
    at_scale:
      paper:
        {m-ada.phases: 3, m-ada.interval: 0.01, m-ada.inner_steps: 25, m-ada.inner_lr: 0.03125, m-ada.autoencoder_epochs: 20}
  ME-ADA:
    method: {name: me-ada, distance_weight: 1, entropy_weight: 10}
    select: oracle
    at_scale:
      paper: {me-ada.phases: 3, me-ada.interval: 0.01, me-ada.inner_steps: 15, me-ada.inner_lr: 0.03125, evaluations: 100}
  RandConv:
    method: {name: randconv, mix: true, js_weight: 10}
    select: source-val  # its authors validate under random convolutions
    at_scale:
      paper: {evaluations: 40}
  ALT:
    method: {name: alt, warm_up: 0.125, js_share: 0.75, centred: true}
    crop_area: 0.5
    at_scale:
      paper: {alt.inner_steps: 10, alt.inner_lr: 0.000005}
  AdvST:
    method: {name: advst, pool: 6, inner_lr: 0.2, distance_weight: 100, entropy_weight: 0, spread_weight: 10, contrastive_weight: 1}
    schedule: step
    drops: [0.4737]
    select: source-val  # its authors also print the oracle, and do not say which they report
    at_scale:
      paper: {steps: 89064, advst.rounds: 50, advst.inner_steps: 20, evaluations: 50}
  PDEN:  # the last step stands in for the last stage's best on validation
    method: {name: pden, generator: adain, w_adv: 0.1, w_cyc: 20, w_div: 2, generator_lr: 0.0001}
    recipe.sampler: with-replacement
    at_scale:
      paper: {batch_size: 256, steps: 5000, pden.generators: 20, pden.stage_length: 0.6, pden.stage_batch: 0.5}
  PDEN, 6 stages:
    method: {name: pden, generator: adain, w_adv: 0.1, w_cyc: 20, w_div: 2, generator_lr: 0.0001}
    recipe.sampler: with-replacement
    at_scale:
      paper: {batch_size: 256, steps: 5000, pden.generators: 6, pden.stage_length: 0.6, pden.stage_batch: 0.5}
