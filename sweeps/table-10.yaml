# CPerb's Table X. 6 runs a seed.
title: Comparison from Real to five other domains
note: The paper gives no recipe for this table; the one used is sdgbench's.
published: X
benchmark: domainnet
rows:
  ERM: {method: erm}
  RandAug: {method: randaugment}
  AugMix: {method: augmix}
  ME-ADA: {method: me-ada}
  ACVC: {method: acvc}
  SimDE: {cited: true}
  CPerb: {method: cperb}
