# DomainBed's table for ColoredMNIST, and further rows. 180 runs a row: 3 held-out domains, 3 seeds and 20 draws.
title: ColoredMNIST under DomainBed's protocol
benchmark: colored-mnist
benchmark.protocol: domainbed
source: leave-one-out
search: {draws: 20}
keep_weights: false
rows:
  ERM: {method: erm}
  IRM: {method: irm}
  GroupDRO: {method: groupdro}
  Mixup: {method: domain-mixup}
  MLDG: {method: mldg}
  CORAL: {method: coral}
  MMD: {method: mmd}
  DANN: {method: dann}
  CDANN: {method: cdann}
  MTL: {method: mtl}
  SagNet: {method: sagnet}
  ARM: {method: arm}
  VREx: {method: vrex}
  RSC: {method: domainbed-rsc}
  Fishr: {method: fishr}
  SD: {method: sd}
  CPerb: {method: cperb}
