"""Figures, from a table's cells or from its runs' exhibits."""
