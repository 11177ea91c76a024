# CPerb's Table VII. 8 runs a seed; each of the five trials is a seed.
title: Person re-identification
published: VII
benchmark: reid
seeds: 5
rows:
  OSNet: {method: erm}
  MixStyle: {method: mixstyle}
  EFDMix: {method: efdmix}
  CPerb: {method: cperb}
