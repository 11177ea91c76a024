# Train on three of PACS's domains and test on the fourth, with the recipe of table-01. 16 runs a seed.
title: Leave-one-domain-out on PACS
benchmark: pacs
source: leave-one-out
rows:
  ERM: {method: erm}
  CORAL: {method: coral}
  MixStyle: {method: mixstyle}
  CPerb: {method: cperb}
