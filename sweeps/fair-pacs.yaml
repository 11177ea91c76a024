# Table I's rows and newer methods. Each gets the same search, and is chosen without the targets.
# 1,600 runs a seed, of which most are stopped early. Draw 0 of a row is its run in table-01.
title: Comparison with an equal search for every method
benchmark: pacs
search: {draws: 20, early_stopping: true}
select: augmented-val
keep_weights: false
rows:
  ERM: {method: erm}
  RSC: {method: rsc}
  RSC w/ ASR: {method: rsc-asr}
  pAdaIN: {method: padain}
  DSU: {method: dsu}
  EFDMix: {method: efdmix}
  XDED: {method: xded}
  ADA: {method: ada}
  CrossNorm: {method: crossnorm}
  ME-ADA: {method: me-ada}
  ALT: {method: alt}
  UniMatch: {method: unimatch}
  Pro-RandConv: {method: pro-randconv}
  ABA: {method: aba}
  CPerb: {method: cperb}
  TrivialAugment: {method: trivialaugment}
  PRIME: {method: prime}
  AdvST: {method: advst}
  Shape-biased: {method: shape-biased, scoring.adapt: edge-maps}
  CPerb + edges: {method: cperb, routes: [O, F, I, IF, E], scoring.adapt: edge-maps}
