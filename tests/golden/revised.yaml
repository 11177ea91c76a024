# Runs that are meant to differ from the first release's, by the correction that docs/upgrading.md names.
# `rows` lists the rows of each sweep that have other ids, at one scale or more. `curves` lists the methods of
# curves.json that have another id, and so may train differently. `restored_by` lists the values of --set that give the
# old runs back, under their old ids.
pden-randaugment:
  rows:
    pden-digits: [RandAugment, PDEN+RA]
    pden-cifar: [PDEN+RA]
  restored_by: [operation_set=torchvision]
