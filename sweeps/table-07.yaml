# The OSNet and CPerb rows of CPerb's Table VII. 4 runs a seed; each of the five trials is a seed.
title: Person re-identification
published: VII
benchmark: reid
seeds: 5
rows:
  OSNet: {method: erm}
  CPerb: {method: cperb}
