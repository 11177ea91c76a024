"""Reading datasets, and the decoded cache that training and evaluation draw from."""
