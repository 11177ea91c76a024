"""A model's predictions for a folder of images without labels. It holds only a few batches of pixels at a time."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.data.folders import image_names
from sdgbench.orchestrator.data.image_transform import Transform
from sdgbench.orchestrator.data.images import ImageFiles, ImageSet, Names, Numbers, packed
from sdgbench.orchestrator.data.stream import in_order, streamed
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.accuracy import predict
from sdgbench.orchestrator.support.console import counted
from sdgbench.orchestrator.training.adaptation import order_by_pixels
from sdgbench.orchestrator.training.device import Device
from sdgbench.orchestrator.training.scorer import testing

_BATCH = 128


@dataclass(frozen=True)
class FolderPredictions:
    names: Names  # sorted, and relative to the folder
    predicted: Numbers
    confidences: NDArray[np.float64]
    unreadable: dict[int, str]  # why, by an image's number. Their entries above mean nothing.


@dataclass(frozen=True, eq=False)
class _Tolerant(ImageSet):
    """One damaged file must not cost the hours that the others took."""

    files: ImageFiles
    unreadable: dict[int, str] = field(default_factory=dict)

    def open(self, index: int) -> Image.Image:
        try:
            return self.files.open(index)
        except InputError as error:
            self.unreadable[index] = str(error)
            return Image.new("RGB", (1, 1))


def predict_folder(
    model: Backbone, transform: Transform, folder: Path, device: Device, workers: int, seed: int
) -> FolderPredictions:
    """`seed` is the run's, for a model whose predictions depend on their batch."""
    try:
        names = packed(sorted(map(os.fsencode, image_names(folder))))
    except OSError as error:
        raise InputError(f"cannot read the folder {error.filename}: {error.strerror}") from None
    if not (count := len(names)):
        raise InputError(f"{folder} has no images, also not in its subfolders")
    labels = np.zeros(count, np.int64)
    images, order = _Tolerant(labels, transform.reading(ImageFiles(labels, folder, names))), np.arange(count)
    if model.shuffled_test_batch:
        chunks = streamed(images, transform.framing, in_order(count, _BATCH), workers)
        order = order_by_pixels(
            counted((each for _, chunk in chunks for each in chunk), "Shuffling", count), labels, seed
        )
    size = model.shuffled_test_batch or _BATCH
    batches = streamed(images, transform.framing, ((order[part], "") for part, _ in in_order(count, size)), workers)
    found = FolderPredictions(names, labels.copy(), np.zeros(count), images.unreadable)
    device.place(model)
    with testing(model, device):
        # Counted by the image, which says more than a count of batches.
        for number in counted(range(count), "Predicting", count):
            if number % size == 0:
                indices, pixels = next(batches)
                logits = model(device.lay_out(device.receive(torch.from_numpy(pixels)).float().div_(255)))
                batch = predict([(logits, logits.new_zeros(len(logits)))])
                if np.isnan(batch.confidences).any():
                    raise InputError("the model gives logits that are not finite, so it predicts nothing")
                found.predicted[indices], found.confidences[indices] = batch.predicted, batch.confidences
    return found
