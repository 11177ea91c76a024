"""Benchmarks for domain generalization.

`models`, `orchestrator`, `perturbations` and `sweeps` in this folder are links to the folders at the top of the
repository. The code imports them through here, since most research projects have a `models` of their own.
"""
