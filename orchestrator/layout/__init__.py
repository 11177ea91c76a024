"""What a table is made of, as values that a launch stores and a report reads."""
