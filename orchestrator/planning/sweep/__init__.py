"""From YAML and options to a Sweep."""
