# CPerb's Table IX. 12 runs a seed.
title: MixPatch and CPerb on a vision transformer
note: >
  The paper gives no recipe for this table; the one used is sdgbench's.
  MixPatch on the grid of tokens is an adaptation.
published: IX
benchmark: pacs
backbone: vit
method: cperb
rows:
  ViT: {method: erm}
  ViT+MixPatch: {routes: [O, F], consistency: false}
  ViT+CPerb: {}
