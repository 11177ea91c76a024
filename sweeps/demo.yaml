# What `sdgbench demo` runs: a short version of CPerb's Table II on digits that need no download.
# 4 runs a seed.
title: ERM against CPerb and its routes, on restyled digits
benchmark: demo
method: cperb
rows:
  ERM: {method: erm}
  O+I: {routes: [O, I], consistency: false}
  O+F: {routes: [O, F], consistency: false}
  CPerb: {}
