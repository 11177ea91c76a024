"""The data of a run's figures: exhibits, which leave the model in evaluation mode, and grids of images."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.evaluation.accuracy import accuracy
from sdgbench.orchestrator.evaluation.channels import channel_statistics
from sdgbench.orchestrator.evaluation.exhibits import LOW_PASS_RADII, Exhibit, stage_picture_path
from sdgbench.orchestrator.evaluation.gradcam import cam_position, grad_cam
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.evaluation.segmentation import confusion
from sdgbench.orchestrator.methods.base import Batch, Method, Source
from sdgbench.orchestrator.training import seeding
from sdgbench.orchestrator.training.events import Exhibited, Picture
from sdgbench.orchestrator.training.scorer import Scorer, testing
from sdgbench.orchestrator.training.threads import spinning_only_on_free_cores
from sdgbench.perturbations.image.fourier import low_pass


def curve_point(exhibit: Exhibit, model: Backbone, scorer: Scorer) -> list[float]:
    """Accuracy on the low frequencies alone, for each radius."""
    with testing(model, scorer.device):
        return [
            accuracy(
                (model(low_pass(images, radius)), labels) for images, labels in _batches(model, scorer, exhibit.sets[0])
            )
            for radius in LOW_PASS_RADII
        ]


def exhibited(
    exhibits: Sequence[Exhibit], model: Backbone, scorer: Scorer, curves: Mapping[str, object]
) -> Iterator[Exhibited]:
    """After the last step. `curves` has the points that were taken until then."""
    model.eval()
    for exhibit in exhibits:
        seeding.seed_globally(scorer.spec.seed, "exhibits")
        found = {"points": curves[exhibit.name]} if exhibit.is_curve else _arrays(exhibit, model, scorer)
        arrays: dict[str, Any] = {k: v.cpu().numpy() if isinstance(v, Tensor) else v for k, v in found.items()}
        np.savez_compressed(file := io.BytesIO(), **arrays)
        yield Exhibited(exhibit.name, file.getvalue())


def _arrays(exhibit: Exhibit, model: Backbone, scorer: Scorer) -> Mapping[str, object]:
    spec, batches = scorer.spec, _batches(model, scorer, exhibit.sets[0])
    if exhibit.kind == "features":
        return _features(exhibit.sets, model, scorer)
    if exhibit.kind == "confusion":
        with testing(model, scorer.device):
            return {"counts": confusion((model(images), labels) for images, labels in batches)}
    images, labels = next(batches)
    if exhibit.kind == "statistics":
        return channel_statistics(
            model, images, spec.recipe.settings["flip"], seeding.generator(spec.seed, "exhibits", 0)
        )
    position = cam_position(model, min(images.shape[2:]))
    heat = grad_cam(model, images[:1], labels[:1], position)
    return {"image": images[0].permute(1, 2, 0), "label": labels[0], "heat": heat[0], "position": position}


def _features(sets: Sequence[Evaluation], model: Backbone, scorer: Scorer) -> Mapping[str, object]:
    """One t-SNE for all the sets, so that their places can be compared."""
    from sklearn.manifold import TSNE

    with testing(model, scorer.device):
        parts = [
            (model.embed(images).float(), labels, torch.full_like(labels, number))
            for number, each in enumerate(sets)
            for images, labels in _batches(model, scorer, each)
        ]
    embeddings, labels, origins = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
    tsne = TSNE(perplexity=min(30, (len(labels) - 1) / 3), init="random", random_state=0)
    with spinning_only_on_free_cores(torch.get_num_threads()):  # scikit-learn's OpenMP was loaded only now
        places = tsne.fit_transform(embeddings.numpy())
    return {"places": places, "labels": labels, "origins": origins}


def _batches(model: Backbone, scorer: Scorer, evaluation: Evaluation) -> Iterator[tuple[Tensor, Tensor]]:
    sets, tested = scorer.tested(model, evaluation)
    if evaluation.is_of_sources and scorer.spec.several:
        return (batch for images in sets.values() for batch in tested.batches(images))
    return tested.batches(sets["test"])


_GENERATED_COLUMNS = 12
ROUTE_COLUMNS, _ROUTE_HEIGHT, _MARGIN = 6, 64, 72  # small, since every run of a grid stores one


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
    rows = [torch.nn.functional.interpolate(row[:ROUTE_COLUMNS].float(), shape, mode="area") for row in routes.values()]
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
