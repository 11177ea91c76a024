# The ERM and CPerb rows of CPerb's Table X. 2 runs a seed.
title: Comparison from Real to five other domains
note: The paper gives no recipe for this table; the one used is sdgbench's.
published: X
benchmark: domainnet
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
