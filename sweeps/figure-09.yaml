# CPerb's Fig. 9. 8 runs, shared with table-01. The curves are taken during training, so stored runs are trained again.
title: Accuracy on low-frequency images during training
figure: low-frequency
benchmark: pacs
seeds: 1
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
