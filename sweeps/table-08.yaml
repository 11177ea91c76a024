# CPerb's Table VIII. 3 runs a seed, each 105 epochs of ImageNet at paper scale.
title: Robustness at large scale
note: The paper gives no recipe for this table; the one used is sdgbench's.
published: VIII
benchmark: imagenet
rows:
  ResNet-50: {method: erm}
  AdvProp: {method: advprop}
  CPerb: {method: cperb}
