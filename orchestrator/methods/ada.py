"""ADA, also called GUD, from Volpi et al., "Generalizing to Unseen Domains via Adversarial Data Augmentation"
(NeurIPS 2018).
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.methods.base import Batch, Setup, Source
from sdgbench.orchestrator.methods.common.ascent import GROUP, AdversarialAugmentation, Interval, Phases
from sdgbench.orchestrator.methods.common.disk_tensors import DiskTensorList
from sdgbench.orchestrator.methods.common.distributions import Around, Distribution
from sdgbench.perturbations.image.upload import upload

_MOST_SAVED = 2**30  # bytes of versions in a checkpoint from a GPU


class ADA(AdversarialAugmentation):
    """Adds images that gradient ascent made harder to classify while keeping their embeddings close (GUD).

    Each phase perturbs as many images as the source has, drawn from the source and the earlier phases' results, and
    appends them unclipped. So after k phases an image has k + 1 versions. We draw a version for each image of the
    shared batch. It is computed when first needed, by a copy of the network that was frozen at the start of its phase,
    and is then kept as 16-bit floats. On benchmarks other than CIFAR and Digits it gets CIFAR's settings.

    On a GPU, a checkpoint leaves the generated images out once they exceed 1 GiB, and a resumed run makes them again.
    """

    name = "ada"
    revision = 2
    stores_images = True
    search_space: ClassVar[Mapping[str, Distribution]] = {"distance_weight": Around(10), "inner_lr": Around(3)}
    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {
        "digits": {"phases": 6, "interval": 0.01, "inner_lr": 1 / 32},
        "medium": {"inner_steps": 5, "inner_lr": 3 * 20 / 128},  # a third of the steps, three times as long
        "digits/medium": {"phases": 3, "interval": 1 / 15, "inner_steps": 3, "inner_lr": 5 / 32},
        "small": {"inner_steps": 3, "inner_lr": 5 * 20 / 128},  # a fifth of the steps, five times as long
        "digits/small": {"phases": 3, "interval": 1 / 15, "inner_lr": 5 / 32},
        "smoke": {"phases": 2, "interval": 0.25, "inner_steps": 2},
    }
    known_for = ("digits", "cifar10", "cifar100")
    deviation = "adds a perturbed copy of the source in each phase, but keeps the recipe's number of steps"

    def __init__(
        self,
        setup: Setup,
        *,
        phases: Phases = 2,
        interval: Interval = 0.1,
        inner_steps: PositiveInt = 15,
        inner_lr: PositiveFloat = 20 / 128,
        distance_weight: NonNegativeFloat = 1.0,
    ) -> None:
        super().__init__(setup, phases, interval, inner_steps, inner_lr, distance_weight)
        self.snapshots: list[Backbone] = []  # a plain list, so that they are neither trained nor switched in mode
        self.parents: list[Tensor] = []  # for each phase and image, the version that the phase perturbs
        self._generated = DiskTensorList(torch.float16)  # 8 bits would erase the smaller changes
        self._places: dict[tuple[int, int], int] = {}  # in `_generated`, by image and version

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        """An upper bound, in which no version is drawn twice. Version k has had 1 + 1/2 + ... + 1/k ascents."""
        phases = settings["phases"]
        ascents = sum(1 / term for version in range(1, phases + 1) for term in range(1, version + 1)) / (phases + 1)
        return float(1 + ascents * settings["inner_steps"])

    def begin_step(self, step: int, source: Source) -> None:
        super().begin_step(step, source)
        for _ in range(self.phase_starts.count(step)):
            self.parents.append(torch.randint(self.version_count(), (len(source),)))
            self.snapshots.append(self._frozen_copy())

    def get_extra_state(self) -> dict[str, Any]:
        # The snapshots can make the versions again, but only to rounding. A CPU's run must resume exactly.
        saves = not self.model.mean.is_cuda or self._generated.nbytes <= _MOST_SAVED
        places = torch.tensor([[*key, place] for key, place in self._places.items()] if saves else [])
        return {
            "snapshots": [net.state_dict() for net in self.snapshots],
            "parents": self.parents,
            "rows": self._generated.rows() if saves else torch.empty(0, dtype=torch.float16),
            "places": places,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.snapshots = [self._frozen_copy() for _ in state["snapshots"]]
        for snapshot, weights in zip(self.snapshots, state["snapshots"], strict=True):
            snapshot.load_state_dict(weights)
        self.parents = state["parents"]
        self._generated.refill(state["rows"])
        self._places = {(index, version): place for index, version, place in state["places"].tolist()}

    def substitute(self, images: Tensor, labels: Tensor, indices: Tensor) -> Tensor:
        versions = torch.randint(self.version_count(), indices.shape)
        return self.versions(images, labels, indices.tolist(), versions.tolist())

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        loss = self.cross_entropy(self.model(batch.images), batch.labels)
        return {"total": loss, "classification": loss}

    def bonus(self, images: Tensor, logits: Tensor) -> Tensor:
        """What a variant adds to each image's objective."""
        return logits.new_zeros(len(logits))

    def version_count(self) -> int:
        """How many versions each image has by now, with the image itself."""
        return len(self.snapshots) + 1

    def origin(self, index: int, version: int) -> tuple[int, int]:
        """The phase that makes a version of an image, from 0, and the version that it starts from."""
        return version - 1, int(self.parents[version - 1][index])

    def finished(self, ascended: Tensor) -> Tensor:
        """What joins the training set of an ascent's result."""
        return ascended

    def versions(self, images: Tensor, labels: Tensor, indices: list[int], versions: list[int]) -> Tensor:
        """The given version of each source image. Version 0 is the image itself."""
        images = images.clone()
        keys = list(zip(indices, versions, strict=True))
        if stored := [row for row, key in enumerate(keys) if key in self._places]:
            pixels = self._generated.read([self._places[keys[row]] for row in stored])
            images[_index(stored, images)] = upload(pixels, images.device).to(images.dtype)
        if new := [row for row, key in enumerate(keys) if key[1] and key not in self._places]:
            chosen = _index(new, images)
            images[chosen] = self._make(images[chosen], labels[chosen], [keys[row] for row in new])
        return images

    def _frozen_copy(self) -> Backbone:
        return deepcopy(self.model).eval().requires_grad_(False)

    def _make(self, images: Tensor, labels: Tensor, keys: list[tuple[int, int]]) -> Tensor:
        phases, earlier = zip(*(self.origin(*key) for key in keys), strict=True)
        images = self.versions(images, labels, [index for index, _ in keys], list(earlier))
        for phase, snapshot in enumerate(self.snapshots):
            due = [row for row in range(len(keys)) if phases[row] == phase]
            for start in range(0, len(due), GROUP):
                rows = due[start : start + GROUP]
                # cuDNN tunes its kernels for each size of batch, which takes longer than to fill a group up.
                filled = _index(rows + rows[:1] * (GROUP - len(rows)) if images.is_cuda else rows, images)
                ascended = self.ascend(snapshot, images[filled], labels[filled], self.bonus)
                pixels = self.finished(ascended[: len(rows)]).half()
                self._places.update(zip([keys[row] for row in rows], self._generated.extend(pixels), strict=True))
                images[filled[: len(rows)]] = pixels.to(images.dtype)
        return images


def _index(rows: list[int], images: Tensor) -> Tensor:
    """Indexing by the list itself would wait for a GPU."""
    return upload(torch.tensor(rows), images.device)
