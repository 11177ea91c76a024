# CPerb's Fig. 10. 2 runs, shared with table-01; their stored weights are enough.
title: Confusion matrices on an unseen domain
figure: {name: confusion, target: cartoon}
benchmark: pacs
source: sketch
seeds: 1
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
