benchmark: demo
scale: smoke
seeds: 1
steps: 30
evaluations: 2
rows:
  ERM: {method: erm}
  Averaged: {method: erm, scoring.average: ema}
  Steady: {method: steady}
  Searched: {method: erm, search: {draws: 2, space: {lr: [0.1, 0.001]}}}
