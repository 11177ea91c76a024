# CPerb's Table XII. 12 runs a seed, 8 shared with table-02.
title: MixPatch with and without shuffling
published: XII
benchmark: pacs
method: cperb
rows:
  ERM: {method: erm}
  CPerb (no shuffling): {mixpatch.shuffle: false}
  CPerb (shuffling): {mixpatch.shuffle: true}
