# PDEN's Fig. 6. 10 runs a seed: 2 that are shared with pden-digits, and 8 that fine-tune those.
title: Few-shot adaptation to SVHN
figure: {name: lines, target: svhn}
note: The paper gives no recipe for fine-tuning; the one used is sdgbench's. Scores are on test splits.
benchmark: digits
grid:
  shots: [0, 1, 4, 7, 10]
rows:
  M-ADA: {method: m-ada}
  PDEN: {method: pden}
