# The plugins of the first release's manual. Never edit them: their code is in the ids of `ids.json`.
benchmark: tints
seeds: 1
rows:
  Noise: {method: noise, sigma: 0.05}
  Gain: {method: cperb, feature: gain, spread: 0.5}
