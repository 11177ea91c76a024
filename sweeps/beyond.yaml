# CPerb with edge maps, with weight averaging, and with both. Every setting is its part's default.
# 8 runs a seed; those without edge maps are shared with table-01.
title: Beyond CPerb
benchmark: pacs
method: cperb
rows:
  CPerb: {}
  CPerb + edges: {routes: [O, F, I, IF, E], scoring.adapt: edge-maps}
  CPerb + SWAD: {scoring.average: swad}
  CPerb + edges + SWAD: {routes: [O, F, I, IF, E], scoring.average: swad, scoring.adapt: edge-maps}
