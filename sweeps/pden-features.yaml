# PDEN's Fig. 4. 2 runs, shared with pden-digits; their stored weights are enough.
title: The feature space in two dimensions
figure: {name: features, target: mnist_m}
benchmark: digits
seeds: 1
rows:
  ERM: {method: erm}
  PDEN: {method: pden}
