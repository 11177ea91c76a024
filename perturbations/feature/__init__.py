"""Perturbations of B x C x H x W feature maps, one per file."""
