"""Tables from the store alone: cells as data first, then each format from those."""
