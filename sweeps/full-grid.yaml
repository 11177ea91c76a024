# Every source, split, lambda and position together. 1,152 runs a seed.
title: CPerb's full grid of split, lambda and position
benchmark: pacs
method: cperb
grid:
  split: [p2-lr-equal, p2-ud-equal, p2-lr-random, p2-ud-random, p4-equal, p4-random, p9-equal, p9-random]
  lambda: [0.1, 0.5, 1, 5, 10, 50]
  position: [conv1, maxpool, layer1, layer2, layer3, layer4]
