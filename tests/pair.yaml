# Two rows of Table I, for tests that spell out a whole table.
published: I
benchmark: pacs
rows:
  ERM: {method: erm}
  CPerb: {method: cperb}
