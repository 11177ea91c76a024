# PDEN's Table 1, with RandConv, L2D and CPerb. 14 runs a seed.
title: Comparison on Digits
published: rivals
benchmark: digits
rows:
  ERM: {method: erm}
  CCSA: {method: ccsa}
  d-SNE: {method: d-sne}
  JiGen: {method: jigen}
  GUD: {method: ada}
  M-ADA: {method: m-ada}
  AutoAugment: {method: autoaugment}
  RandAugment: {method: randaugment}
  RandConv: {method: randconv}
  L2D: {method: l2d}
  CPerb: {method: cperb}
  PDEN: {method: pden}
  PDEN (STN): {method: pden, generator: stn}
  PDEN+RA: {method: pden, rand_augment: true}
