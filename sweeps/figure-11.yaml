# CPerb's Fig. 11. 6 runs, shared with table-04; their stored weights are enough.
# Grad-CAM explains the true class of each domain's first image, at the last feature map of at least 4 x 4.
title: Class activation maps of CPerb with each feature perturbation
figure: grad-cam
benchmark: pacs
source: sketch
method: cperb
seeds: 1
rows:
  ERM: {method: erm}
  MixStyle: {feature: mixstyle}
  EFDMix: {feature: efdmix}
  DSU: {feature: dsu}
  CPSS: {feature: cpss}
  MixPatch: {feature: mixpatch}
