"""Reports from the store alone: cells, then a table, then its views and figures, then each format."""
