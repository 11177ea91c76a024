"""Perturbations of images and feature maps: tensors in, tensors out."""

from perturbations.feature.base import FeaturePerturbation
from perturbations.feature.mixpatch import MixPatch

__all__ = ["FeaturePerturbation", "MixPatch"]
