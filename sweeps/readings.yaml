# The ways in which the CPerb paper can be read, on rows of its Table II. docs/cperb.md explains each.
# ERM and O+I test the recipe. O+F then tests MixPatch, and P9 should collapse, as in Table V. 88 runs a seed.
title: Readings of the CPerb paper
note: The paper has 40.5 for ERM, 46.6 for O+I and 52.5 for O+F from Photo, and 36.0, 50.2 and 43.6 from Sketch.
benchmark: pacs
method: cperb
consistency: false
routes: [O, F]
rows:
  ERM: {method: erm}
  O+I colour: {routes: [O, I], cperb.strong_view: colour}
  O+I randaugment: {routes: [O, I], cperb.strong_view: randaugment}
  O+I both: {routes: [O, I], cperb.strong_view: both}
  O+F image layer1: {scope: image, position: layer1}
  O+F batch-variance layer1: {scope: batch-variance, position: layer1}
  O+F batch layer1: {scope: batch, position: layer1}
  O+F image layer2: {scope: image, position: layer2}
  O+F batch-variance layer2: {scope: batch-variance, position: layer2}
  O+F batch layer2: {scope: batch, position: layer2}
  O+F image layer3: {scope: image, position: layer3}
  O+F batch-variance layer3: {scope: batch-variance, position: layer3}
  O+F batch layer3: {scope: batch, position: layer3}
  O+F batch layer1 detached: {scope: batch, position: layer1, mixpatch.detach: true}
  O+F batch layer2 detached: {scope: batch, position: layer2, mixpatch.detach: true}
  O+F batch layer3 detached: {scope: batch, position: layer3, mixpatch.detach: true}
  O+F batch layer1 P9: {scope: batch, position: layer1, split: p9-equal}
  O+F batch layer2 P9: {scope: batch, position: layer2, split: p9-equal}
  O+F batch layer3 P9: {scope: batch, position: layer3, split: p9-equal}
  O+F batch layer1 P9 detached: {scope: batch, position: layer1, split: p9-equal, mixpatch.detach: true}
  O+F batch layer2 P9 detached: {scope: batch, position: layer2, split: p9-equal, mixpatch.detach: true}
  O+F batch layer3 P9 detached: {scope: batch, position: layer3, split: p9-equal, mixpatch.detach: true}
