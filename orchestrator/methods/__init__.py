"""Training rules, one per file."""
