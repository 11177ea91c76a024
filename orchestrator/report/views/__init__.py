"""The ways of looking at a table. Each gives a `DisplayTable`, which every format can render."""
