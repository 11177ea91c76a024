# The ResNet-18 recipe of MixStyle and DSU, which is Dassl's. 20 runs a seed.
# Our cosine falls at every step, where Dassl's falls once an epoch. In the cross-domain row, our epochs have all the
# sources' images, and Dassl's end when the smallest source runs out.
title: Leave-one-domain-out with Dassl's recipe
note: The cross-domain row draws on all three sources in each batch, where its authors draw on two.
benchmark: pacs
source: leave-one-out
lr: 0.001
schedule: cosine
crop_area: 1
recipe.translation: 0.5
recipe.sampler: pooled
at_scale:
  paper: {batch_size: 64, epochs: 50, evaluations: 10}
rows:
  ERM: {method: erm}
  MixStyle, random: {method: mixstyle}
  MixStyle, cross-domain:
    method: {name: mixstyle, partners: cross-domain}
    recipe.sampler: shuffled
    at_scale:
      paper: {batch_size: 128, epochs: 150}
  DSU: {method: dsu}
  CPerb: {method: cperb}
