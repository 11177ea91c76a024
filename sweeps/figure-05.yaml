# The ERM and CPerb numbers behind CPerb's Fig. 5. 4 runs a seed, all shared with table-03.
title: Comparison with other methods under corruption
grid:
  benchmark: [cifar10, cifar100]
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
