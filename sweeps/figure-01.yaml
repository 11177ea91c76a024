# CPerb's Fig. 1. 1 run, shared with table-01; its stored weights are enough.
title: Channel statistics of CPerb's four routes
figure: route-statistics
benchmark: pacs
source: art_painting
seeds: 1
rows:
  ERM: {method: erm}
