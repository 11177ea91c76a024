"""The order of a source's images in one epoch."""

import torch
from torch import Generator, Tensor


def epoch_order(labels: Tensor, sampler: str, generator: Generator) -> Tensor:
    """As many indices as there are images."""
    shuffled = torch.randperm(len(labels), generator=generator)
    if sampler == "shuffled":
        return shuffled
    sizes = labels.unique(return_counts=True)[1].tolist()
    # Every class fills as many places. An image comes again only when all others of its class have come.
    places = torch.arange(-(-len(labels) // len(sizes)))
    by_class = shuffled[labels[shuffled].argsort(stable=True)].split(sizes)
    balanced = torch.cat([members[places % len(members)] for members in by_class])
    return balanced[torch.randperm(len(balanced), generator=generator)[: len(labels)]]
