"""Which images make each step's batch."""

from collections.abc import Iterator, Sequence

import torch
from torch import Generator, Tensor

from sdgbench.orchestrator.data.stream import Order
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training import seeding


def batch_order(labels: Tensor, sizes: Sequence[int], recipe: Recipe, seed: int, steps: range, method: Method) -> Order:
    """`labels` are those of all sources, one after the other, and `sizes` their counts."""
    if len(sizes) == 1 or recipe.sampler == "pooled":
        for step, (chosen, _) in zip(
            steps, _draws(labels, recipe.batch_size, recipe, seed, steps, method), strict=True
        ):
            yield chosen.numpy(), f"{seed} {step}"
        return
    share, starts = recipe.batch_size // len(sizes), torch.tensor([0, *sizes[:-1]]).cumsum(0)
    each_source = [
        _draws(own, share, recipe, seeding.of_source(seed, number), steps, method)
        for number, own in enumerate(labels.split(list(sizes)))
    ]
    for step, *drawn in zip(steps, *each_source, strict=True):
        indices = torch.stack([chosen for chosen, _ in drawn]) + starts[:, None]
        # The sources alternate, so that every part of a batch holds them all. A method's own groups stay together.
        together = share // (recipe.accumulate * recipe.replicas) if any(is_own for _, is_own in drawn) else 1
        yield indices.unflatten(1, (-1, together)).transpose(0, 1).flatten().numpy(), f"{seed} {step}"


def _draws(
    labels: Tensor, count: int, recipe: Recipe, seed: int, steps: range, method: Method
) -> Iterator[tuple[Tensor, bool]]:
    """One source's images for each step, and whether the method chose them."""
    for step in steps:
        if recipe.sampler == "with-replacement":
            usual = torch.randint(len(labels), (count,), generator=seeding.generator(seed, "order", step))
        else:
            epoch, place = divmod(step, len(labels) // count)
            if place == 0 or step == steps.start:
                shuffled = epoch_order(labels, recipe.sampler, seeding.generator(seed, "order", epoch))
            usual = shuffled[place * count : (place + 1) * count]
        chosen = method.choose_images(labels, count, seeding.generator(seed, "choice", step))
        yield usual if chosen is None else chosen, chosen is not None


def epoch_order(labels: Tensor, sampler: str, generator: Generator) -> Tensor:
    """As many indices as there are images."""
    shuffled = torch.randperm(len(labels), generator=generator)
    if sampler != "class-balanced":
        return shuffled
    sizes = labels.unique(return_counts=True)[1].tolist()
    # Every class fills as many places. An image comes again only when all others of its class have come.
    places = torch.arange(-(-len(labels) // len(sizes)))
    by_class = shuffled[labels[shuffled].argsort(stable=True)].split(sizes)
    balanced = torch.cat([members[places % len(members)] for members in by_class])
    return balanced[torch.randperm(len(balanced), generator=generator)[: len(labels)]]
