# PDEN's Table 4. 12 runs a seed.
title: Semantic segmentation in unseen cities and weather
note: The paper gives no recipe for this table; the one used is sdgbench's.
benchmark: synthia
rows:
  ERM: {method: erm}
  GUD: {method: ada}
  M-ADA: {method: m-ada}
  PDEN: {method: pden}
