# CPerb's Fig. 7. 1 run, shared with table-01; its stored weights are enough.
title: Channel statistics under DSU and MixPatch
figure: dsu-statistics
benchmark: pacs
source: art_painting
seeds: 1
rows:
  ERM: {method: erm}
