"""Pairs of embeddings within a batch, for the losses that compare them."""

import torch
from torch import Tensor

SHARE_EPS = 1e-6
_TEMPERATURE = 0.07


def inner_products(embeddings: Tensor) -> Tensor:
    """N x N, in float32 even under autocast."""
    with torch.autocast(embeddings.device.type, enabled=False):
        return embeddings.float() @ embeddings.float().T


def similarity_shares(units: Tensor) -> Tensor:
    """N x N: for each unit vector, each other's share of its similarities, as in the code of PDEN and AdvST."""
    similarity = ((inner_products(units) - 1) / _TEMPERATURE).exp() * (1 - torch.eye(len(units), device=units.device))
    # Unrelated vectors have a similarity near SHARE_EPS, so this is not the usual softmax.
    return similarity / (similarity.sum(dim=1, keepdim=True) + SHARE_EPS)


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
