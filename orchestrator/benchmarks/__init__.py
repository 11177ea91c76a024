"""Benchmarks, one per file: domains, data and the recipe at each scale."""
