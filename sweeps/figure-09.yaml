# CPerb's Fig. 9. 8 runs, shared with table-01. The curves are taken during training, so stored runs are trained again.
# Launch it together with table-01 to avoid that. The source's validation images are filtered at the network's input
# size, and not clipped, at ten steps of training.
title: Accuracy on low-frequency images during training
figure: low-frequency
benchmark: pacs
seeds: 1
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
