# CPerb's Table I. 60 runs a seed; those of ERM and CPerb are shared with table-02.
title: Comparison with other methods
published: I
benchmark: pacs
rows:
  ERM: {method: erm}
  RSC: {method: rsc}
  RSC w/ ASR: {method: rsc-asr}
  pAdaIN: {method: padain}
  DSU: {method: dsu}
  DSU w/ MAD: {cited: true}
  EFDMix: {method: efdmix}
  XDED: {method: xded}
  ADA: {method: ada}
  CrossNorm: {method: crossnorm}
  ME-ADA: {method: me-ada}
  MSAM+RSW: {cited: true}
  CADA: {cited: true}
  ALT: {method: alt}
  FACT-DE: {cited: true}
  UniMatch: {method: unimatch}
  Pro-RandConv: {method: pro-randconv}
  ABA: {method: aba}
  CPerb: {method: cperb}
