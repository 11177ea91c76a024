# DomainBed's table for Office-Home, and further rows. 240 runs a row: 4 held-out domains, 3 seeds and 20 draws.
title: Office-Home under DomainBed's protocol
benchmark: office-home
benchmark.protocol: domainbed
source: leave-one-out
search: {draws: 20}
keep_weights: false
rows:  # their settings repeat the bugs of the code that made the published table
  ERM: {method: erm}
  IRM: {method: irm}
  GroupDRO: {method: groupdro, divides_loss: true}
  Mixup: {method: domain-mixup, search: {space: {concentration: [0.1]}}}
  MLDG: {method: mldg}
  CORAL: {method: coral}
  MMD: {method: mmd}
  DANN: {method: dann, applies_penalty: false}
  CDANN: {method: cdann, applies_penalty: false}
  MTL: {method: mtl, noise_for_means: true}
  SagNet: {method: sagnet}
  ARM: {method: arm, trains_context: false}
  VREx: {method: vrex}
  RSC: {method: domainbed-rsc}
  Fishr: {method: fishr}
  SD: {method: sd}
  MIRO: {method: miro}
  CPerb: {method: cperb}
