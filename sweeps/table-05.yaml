# CPerb's Table V. 32 runs a seed, 4 shared with table-02.
title: MixPatch's splitting schemes
published: V
benchmark: pacs
method: cperb
baseline: P2-UD-random
rows:
  P2-LR-equal: {split: p2-lr-equal}
  P2-UD-equal: {split: p2-ud-equal}
  P2-LR-random: {split: p2-lr-random}
  P2-UD-random: {split: p2-ud-random}
  P4-equal: {split: p4-equal}
  P4-random: {split: p4-random}
  P9-equal: {split: p9-equal}
  P9-random: {split: p9-random}
