"""The components that a sweep can name, shipped or plugged in, with their settings and revisions."""
