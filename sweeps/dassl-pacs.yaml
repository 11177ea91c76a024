# The ResNet-18 recipe of MixStyle and DSU, which is Dassl's. 20 runs a seed.
title: Leave-one-domain-out with Dassl's recipe
note: The cross-domain row draws on all three sources in each batch, where its authors draw on two.
benchmark: pacs-dassl
