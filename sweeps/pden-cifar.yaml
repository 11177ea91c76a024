# PDEN's Tables 2 and 3. 9 runs a seed, on PDEN's WideResNet-16-4, so none is shared with figure-05.
title: Comparison on corrupted CIFAR-10
benchmark: cifar10
further_columns: true
rows:
  ERM: {method: erm}
  CCSA: {method: ccsa}
  d-SNE: {method: d-sne}
  GUD: {method: ada}
  M-ADA: {method: m-ada}
  AutoAugment: {method: autoaugment}
  RandAugment: {method: randaugment}
  PDEN: {method: pden}
  PDEN+RA: {method: pden, rand_augment: true}
