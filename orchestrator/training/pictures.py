"""Grids of the images that a method generates."""

import io
from collections.abc import Iterator

import torch
from PIL import Image

from orchestrator.methods.base import Method, Source
from orchestrator.training.events import Picture

_COLUMNS = 12


def pictures(method: Method, source: Source, stage: int) -> Iterator[Picture]:
    """The same source images at every stage, so that stages can be compared."""
    images, _ = source.load(torch.linspace(0, len(source) - 1, min(_COLUMNS, len(source))).long())
    with torch.no_grad():
        rows = method.picture(images)
    if rows is not None:
        framed = torch.nn.functional.pad(rows.float().clamp(0, 1), [1] * 4, value=1)
        grid = framed.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
        png = io.BytesIO()
        Image.fromarray((grid * 255).round().byte().cpu().numpy()).save(png, "PNG")
        yield Picture(f"generated/stage-{stage:02}.png", png.getvalue())
