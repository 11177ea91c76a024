"""A launch: check the inputs, run what is missing, and record it."""
