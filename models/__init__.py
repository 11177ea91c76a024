"""Backbones as sequences of named stages, and their pretrained weights."""
