# The ERM and CPerb rows of CPerb's Table I. 8 runs a seed, all shared with table-02.
title: Comparison with other methods
published: I
benchmark: pacs
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
