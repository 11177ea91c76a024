# CPerb's Fig. 8: (a) MixPatch's position, (b) lambda. 44 runs a seed, 4 shared with table-02.
title: MixPatch's position and the weight of the consistency loss
figure: lines
benchmark: pacs
method: cperb
baseline: position layer2
keep_weights: false
rows:
  position conv1: {position: conv1}
  position maxpool: {position: maxpool}
  position layer1: {position: layer1}
  position layer2: {position: layer2}
  position layer3: {position: layer3}
  position layer4: {position: layer4}
  lambda 0.1: {lambda: 0.1}
  lambda 0.5: {lambda: 0.5}
  lambda 1: {lambda: 1}
  lambda 5: {lambda: 5}
  lambda 10: {lambda: 10}
  lambda 50: {lambda: 50}
