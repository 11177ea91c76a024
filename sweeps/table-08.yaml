# The ResNet-50 and CPerb rows of CPerb's Table VIII. 2 runs a seed, each 105 epochs of ImageNet at paper scale.
title: Robustness at large scale
note: The paper gives no recipe for this table; the one used is sdgbench's.
published: VIII
benchmark: imagenet
rows:
  ResNet-50: {method: erm}
  CPerb: {method: cperb}
