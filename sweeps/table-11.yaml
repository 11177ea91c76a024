# The ERM and CPerb rows of CPerb's Table XI. 8 runs a seed.
title: Comparison on everyday objects
note: The paper gives no recipe for this table; the one used is sdgbench's.
published: XI
benchmark: office-home
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
