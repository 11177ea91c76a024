"""The ways of looking at a table. Each gives a sheet, which every format can render."""
