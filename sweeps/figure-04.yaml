# CPerb's Fig. 4. 1 run, shared with table-01; its stored weights are enough.
title: Channel statistics with and without MixPatch
figure: mixpatch-statistics
benchmark: pacs
source: art_painting
seeds: 1
rows:
  ERM: {method: erm}
