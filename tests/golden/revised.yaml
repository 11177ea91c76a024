# Runs that are meant to differ from the first release's, by the correction that docs/upgrading.md names.
# `rows` lists the rows of each sweep that have other ids, at one scale or more, or says `all`. `curves` lists the methods
# of curves.json that have another id, and so may train differently. Their new curves are in revised_curves.json.
# `restored_by` lists the values of --set that give the old runs back under their old ids, for all scales or for each.
pden-randaugment:
  rows:
    pden-digits: [RandAugment, PDEN+RA]
    pden-cifar: [PDEN+RA]
  restored_by: [operation_set=torchvision]
cifar-network:
  rows:
    table-03: [O, O+F, O+I, O+IF, O+I+F, O+I+F+cons, O+I+IF, O+I+IF+cons, O+IF+F, O+IF+F+cons, O+I+IF+F, O+I+IF+F+cons]
    figure-05: [ERM, M-ADA, PDEN, AutoAugment, RandAugment, Cutout, CutMix, Mixup, CPerb]
  restored_by:
    paper: [wideresnet.depth=16, wideresnet.width=4]
    small: [wideresnet.depth=16]
    smoke: [wideresnet.depth=10, wideresnet.width=1]
colour-view:
  rows:
    table-01: [RSC, RSC w/ ASR]
  restored_by: [colour_view=false]
alt-centring:
  rows:
    table-01: [ALT]
  restored_by: [centred=false]
aba:
  rows:
    table-01: [ABA]
  curves: [aba]
mixpatch-scope:
  rows:
    demo: [O+F, CPerb]
    figure-05: [CPerb]
    figure-06: &several-routes
      [MulFp 1, MulFp 1+cons, MulFp 2, MulFp 2+cons, MulFp 3, MulFp 3+cons, MulFp 4, MulFp 4+cons]
    figure-08: all
    figure-09: [CPerb]
    figure-10: [CPerb]
    figure-11: [MixPatch]
    full-grid: all
    pden-digits: [CPerb]
    table-01: [CPerb]
    table-02: &with-features
      [O+F, O+IF, O+I+F, O+I+F+cons, O+I+IF, O+I+IF+cons, O+IF+F, O+IF+F+cons, O+I+IF+F, O+I+IF+F+cons]
    table-03: *with-features
    table-04: [CPerb (MixPatch), CPerb(Mixstyle+MixPatch), CPerb(EFDMix+MixPatch), CPerb(DSU+MixPatch)]
    table-05: all
    table-06: [CPerb]
    table-07: [CPerb]
    table-08: [CPerb]
    table-09: [ViT+MixPatch, ViT+CPerb]
    table-10: [CPerb]
    table-11: [CPerb]
    table-12: [CPerb (no shuffling), CPerb (shuffling)]
  curves: [cperb]
  restored_by: [mixpatch.scope=image]
cperb-position-in-figure-08:  # its other rows vary the position, so --set refuses it
  rows:
    figure-08: [lambda 0.1, lambda 0.5, lambda 1, lambda 5, lambda 10, lambda 50]
cperb-position:
  rows:
    figure-06: *several-routes
    figure-09: [CPerb]
    figure-10: [CPerb]
    figure-11: [MixStyle, EFDMix, DSU, CPSS, MixPatch]
    table-01: [CPerb]
    table-02: *with-features
    table-04:
      [CPerb (Mixstyle), CPerb (EFDMix), CPerb (DSU), CPerb (CPSS), CPerb (MixPatch), CPerb(Mixstyle+MixPatch),
       CPerb(EFDMix+MixPatch), CPerb(DSU+MixPatch)]
    table-05: all
    table-06: [CPerb]
    table-08: [CPerb]
    table-10: [CPerb]
    table-11: [CPerb]
    table-12: [CPerb (no shuffling), CPerb (shuffling)]
  restored_by: [cperb.position=layer1]
