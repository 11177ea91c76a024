"""Perturbations of images and feature maps: tensors in, tensors out."""
