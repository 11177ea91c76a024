# CPerb's Table IV. Every perturbation is always on, at the same position. 36 runs a seed, 8 shared with table-02.
title: Feature perturbations inside CPerb
published: IV
benchmark: pacs
method: cperb
rows:
  ERM: {method: erm}
  CPerb (Mixstyle): {feature: mixstyle}
  CPerb (EFDMix): {feature: efdmix}
  CPerb (DSU): {feature: dsu}
  CPerb (CPSS): {feature: cpss}
  CPerb (MixPatch): {feature: mixpatch}
  CPerb(Mixstyle+MixPatch): {feature: [mixstyle, mixpatch]}
  CPerb(EFDMix+MixPatch): {feature: [efdmix, mixpatch]}
  CPerb(DSU+MixPatch): {feature: [dsu, mixpatch]}
