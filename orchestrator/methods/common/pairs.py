"""Pairs of embeddings within a batch, for the losses that compare them."""

import torch
from torch import Tensor


def inner_products(embeddings: Tensor) -> Tensor:
    """N x N, in float32 even under autocast."""
    with torch.autocast(embeddings.device.type, enabled=False):
        return embeddings.float() @ embeddings.float().T


def squared_distances(embeddings: Tensor) -> Tensor:
    products = inner_products(embeddings)
    return (products.diagonal()[:, None] + products.diagonal() - 2 * products).clamp(min=0)


def class_pairs(labels: Tensor) -> tuple[Tensor, Tensor]:
    """N x N masks of the pairs of distinct images: those of one class, and those of two."""
    different = labels[:, None] != labels
    return (~different).fill_diagonal_(False), different


def mean_where(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of the chosen values, or 0 if there are none."""
    return values.where(mask, 0).sum() / mask.sum().clamp(min=1)
