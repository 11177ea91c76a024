# Weight averaging and test-time adaptation, on top of two methods. All rows of a method share its runs.
# 8 runs a seed, shared with table-01.
title: Weight averaging and test-time adaptation
benchmark: pacs
rows:
  ERM: {method: erm}
  ERM + EMA: {method: erm, scoring.average: ema}
  ERM + SMA: {method: erm, scoring.average: sma}
  ERM + SWAD: {method: erm, scoring.average: swad}
  ERM + BN: {method: erm, scoring.adapt: batch-norm}
  ERM + Tent: {method: erm, scoring.adapt: tent}
  ERM + T3A: {method: erm, scoring.adapt: t3a}
  CPerb: {method: cperb}
  CPerb + EMA: {method: cperb, scoring.average: ema}
  CPerb + SMA: {method: cperb, scoring.average: sma}
  CPerb + SWAD: {method: cperb, scoring.average: swad}
  CPerb + BN: {method: cperb, scoring.adapt: batch-norm}
  CPerb + Tent: {method: cperb, scoring.adapt: tent}
  CPerb + T3A: {method: cperb, scoring.adapt: t3a}
