# Runs that are meant to differ from the first release's, by the correction that docs/upgrading.md names.
# `rows` lists the rows of each sweep that have other ids, at one scale or more. `curves` lists the methods of
# curves.json that have another id, and so may train differently. Their new curves are in revised_curves.json.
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
