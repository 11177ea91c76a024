# CPerb's Table VI. 24 runs a seed.
title: Comparison with a deeper backbone
published: VI
benchmark: pacs
backbone: resnet50
rows:
  ERM: {method: erm}
  MixStyle: {method: mixstyle}
  EFDMix: {method: efdmix}
  ASA: {method: asa}
  Pro-RandConv: {method: pro-randconv}
  CPerb: {method: cperb}
