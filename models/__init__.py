"""Backbones as sequences of named stages, and their pretrained weights."""

from sdgbench import old_names
from sdgbench.models.backbone import Backbone

__all__ = ["Backbone"]

old_names.serve(__name__)
