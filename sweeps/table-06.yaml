# The ERM and CPerb rows of CPerb's Table VI. 8 runs a seed.
title: Comparison with a deeper backbone
published: VI
benchmark: pacs
backbone: resnet50
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
