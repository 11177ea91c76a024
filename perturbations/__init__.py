"""Perturbations of images and feature maps: tensors in, tensors out."""

from sdgbench import old_names
from sdgbench.perturbations.feature.base import FeaturePerturbation
from sdgbench.perturbations.feature.mixpatch import MixPatch

__all__ = ["FeaturePerturbation", "MixPatch"]

old_names.serve(__name__)
