"""Backbones as sequences of named stages, and their pretrained weights."""

__all__: list[str] = []
