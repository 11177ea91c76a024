# CPerb's Fig. 5. 18 runs a seed; those of ERM and CPerb are shared with table-03.
title: Comparison with other methods under corruption
figure: bars
wideresnet.depth: 40  # CPerb follows ME-ADA, whose code has WideResNet-40-2
wideresnet.width: 2
grid:
  benchmark: [cifar10, cifar100]
rows:
  ERM: {method: erm}
  M-ADA: {method: m-ada}
  PDEN: {method: pden}
  AutoAugment: {method: autoaugment}
  RandAugment: {method: randaugment}
  Cutout: {method: cutout}
  CutMix: {method: cutmix}
  Mixup: {method: mixup}
  CPerb: {method: cperb}
