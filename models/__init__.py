"""Backbones as sequences of named stages, and their pretrained weights."""

from models.backbone import Backbone

__all__ = ["Backbone"]
