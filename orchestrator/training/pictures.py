"""Grids of the images that a method's routes see, and of those that it generates."""

import io
from collections.abc import Iterator

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from orchestrator.evaluation.exhibits import stage_picture_path
from orchestrator.methods.base import Batch, Method, Source
from orchestrator.training.events import Picture

_GENERATED_COLUMNS = 12
_ROUTE_COLUMNS, _ROUTE_HEIGHT, _MARGIN = 6, 64, 72  # small, since every run of a grid stores one


def stage_pictures(method: Method, source: Source, stage: int) -> Iterator[Picture]:
    """The same source images at every stage, so that stages can be compared."""
    images, _ = source.load(torch.linspace(0, len(source) - 1, min(_GENERATED_COLUMNS, len(source))).long())
    with torch.no_grad():
        rows = method.picture(images)
    if rows is not None:
        yield _picture(stage_picture_path(stage), _grid(rows))


def route_picture(method: Method, batch: Batch) -> Picture:
    """A labelled row for each route. It uses up the batch's generator."""
    with torch.no_grad():
        routes = method.route_samples(batch)
    height, width = batch.images.shape[2:]
    shape = _ROUTE_HEIGHT, round(width * _ROUTE_HEIGHT / height)
    rows = [
        torch.nn.functional.interpolate(row[:_ROUTE_COLUMNS].float(), shape, mode="area") for row in routes.values()
    ]
    grid = _grid(torch.stack(rows))
    page = Image.new("RGB", (_MARGIN + grid.width, grid.height), "white")
    page.paste(grid, (_MARGIN, 0))
    for number, name in enumerate(routes):
        ImageDraw.Draw(page).text((4, number * grid.height // len(routes) + 26), name, fill="black")
    return _picture("routes.png", page)


def _grid(rows: Tensor) -> Image.Image:
    framed = torch.nn.functional.pad(rows.float().clamp(0, 1), [1] * 4, value=1)
    grid = framed.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
    return Image.fromarray((grid * 255).round().byte().cpu().numpy())


def _picture(path: str, image: Image.Image) -> Picture:
    image.save(png := io.BytesIO(), "PNG")
    return Picture(path, png.getvalue())
