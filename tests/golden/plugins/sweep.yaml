# Plugins as the manual teaches them. Never edit them: their code is in `ids.json`, which 20d45ad gave.
benchmark: tints
seeds: 1
rows:
  Noise: {method: noise, sigma: 0.05}
  Gain: {method: cperb, feature: gain, spread: 0.5}
  Halved: {method: halved}
  Placed: {method: placed}
  Borrowing: {method: borrowing}
