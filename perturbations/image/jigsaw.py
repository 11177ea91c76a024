"""Jigsaw puzzles of 3 x 3 tiles."""

from functools import cache

import torch
from torch import Generator, Tensor

from sdgbench.perturbations.image.colour import random_greyscale

_GRID = 3


@cache
def tile_orders(count: int) -> Tensor:
    """(1 + count) x 9: the tiles in order, and then permutations that are far apart in Hamming distance.

    Each is the farthest from its nearest predecessor. Ties go to the largest sum of distances.
    """
    candidates = torch.zeros(1, 0, dtype=torch.uint8)
    for size in range(1, _GRID**2 + 1):
        firsts = [torch.full((len(candidates), 1), first, dtype=torch.uint8) for first in range(size)]
        candidates = torch.cat([torch.cat([first, candidates + (candidates >= first)], dim=1) for first in firsts])
    places = candidates.T.contiguous()
    chosen = [0]
    nearest = torch.full((len(candidates),), _GRID**2, dtype=torch.int32)
    summed = torch.zeros_like(nearest)
    for _ in range(count):
        distance = (places != places[:, chosen[-1], None]).sum(dim=0, dtype=torch.uint8)
        nearest = nearest.minimum(distance)
        summed += distance
        chosen.append(int((nearest * (_GRID**2 * count + 1) + summed).argmax()))
    return candidates[chosen].long()


def jigsaw(images: Tensor, orders: Tensor, greyscale: float, generator: Generator) -> Tensor:
    """Place k of image i gets its tile `orders[i, k]`, which turns grey with the chance `greyscale`.

    Where a side is no multiple of three, its last pixels stay as they are.
    """
    count, channels = images.shape[:2]
    height, width = (side // _GRID for side in images.shape[2:])
    result = images.clone()
    board = result[:, :, : _GRID * height, : _GRID * width]
    tiles = board.reshape(count, channels, _GRID, height, _GRID, width).permute(0, 2, 4, 1, 3, 5).flatten(0, 2)
    taken = (orders + _GRID**2 * torch.arange(count)[:, None]).flatten().to(images.device, non_blocking=True)
    tiles = random_greyscale(tiles[taken], greyscale, generator)
    board.copy_(tiles.unflatten(0, (count, _GRID, _GRID)).permute(0, 3, 1, 4, 2, 5).reshape(board.shape))
    return result
