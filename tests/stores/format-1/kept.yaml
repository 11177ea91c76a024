benchmark: demo
method: cperb
scale: smoke
seeds: 2
rows:
  ERM: {method: erm}
  CPerb: {}
  Explodes: {lr: 1e30}
