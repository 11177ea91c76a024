# CPerb's Table XI. 12 runs a seed.
title: Comparison on everyday objects
note: The paper gives no recipe for this table; the one used is sdgbench's.
published: XI
benchmark: office-home
rows:
  ERM: {method: erm}
  MEADA: {method: me-ada}
  SODG-NET: {cited: true}
  CPerb: {method: cperb}
