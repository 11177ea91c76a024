"""Person re-identification between Market-1501 (Zheng et al., ICCV 2015) and GRID (Loy et al., CVPR 2009)."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from sdgbench.orchestrator.benchmarks.base import Benchmark, Column
from sdgbench.orchestrator.data import folders, reid
from sdgbench.orchestrator.data.images import Domain, ImageSet, fixed_sample
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.retrieval import METRICS, cosine_distances, retrieval_scores, true_matches
from sdgbench.orchestrator.evaluation.scores import Evaluation, Metric, Tested

_MARKET_ARCHIVE = "Market-1501-v15.09.15"


class ReID(Benchmark):
    """Learn identities on Market-1501 or GRID, and retrieve other people in the other. Seed i uses GRID's split i.

    A gallery is ranked by its cosine distance from a query. Images of the same person from the same camera are ignored,
    and a query with no match is skipped. GRID has ten official splits, so the seed counts modulo 10. If `eval_images`
    limits the test images, the gallery is a sample plus one match for each query, since a sample alone would seldom
    hold the people who are looked for.

    The recipe follows EFDMix, as CPerb's paper does. An image is half as wide as it is high.
    """

    name = "reid"
    task = "retrieval"
    title = "Market-1501 and GRID"
    domains = {"market1501": "Market1501", "grid": "GRID"}
    official: ClassVar = {
        "market1501": {"train": 12_936, "query": 3368, "gallery": 15_913},
        "grid": {
            f"{part}/{split}": count
            for split in range(reid.GRID_SPLITS)
            for part, count in {"train": 250, "query": 125, "gallery": 900}.items()
        },
    }
    sources = {"market1501": 12_936, "grid": 250}
    has_source_val = False
    splits_by_seed = True
    metrics = tuple(map(Metric, METRICS))
    averages_targets = False
    cited_table = "VII"

    recipe: ClassVar = {
        "backbone": "osnet",
        "batch_size": 32,
        "lr": 0.01,
        "head_lr_factor": 5,
        "weight_decay": 1e-5,
        "label_smoothing": 0.1,
        "flip": True,
        "brightness": 0.2,
        "contrast": 0.15,
    }
    scales: ClassVar = {
        "paper": {"image_size": 256, "epochs": 60, "schedule": "step", "drops": [1 / 3, 2 / 3], "evaluations": 12},
        "medium": {"image_size": 128, "steps": 600, "schedule": "step", "drops": [1 / 3, 2 / 3]},
        "small": {"image_size": 128, "steps": 100, "schedule": "cosine", "eval_images": 500},
        "smoke": {
            "image_size": 64,
            "batch_size": 8,
            "steps": 3,
            "schedule": "cosine",
            "eval_images": 32,
            "weights": None,
        },
    }

    @classmethod
    def image_shape(cls, image_size: int) -> tuple[int, int]:
        return image_size, image_size // 2

    def read(self, data: Path, domain: str) -> Domain:
        if domain == "grid":
            root = folders.inside(folders.dataset_folder(data, "underground_reid", "grid"), "underground_reid")
            return Domain(reid.read_grid(root), f"probe and gallery in {root}")
        root = folders.inside(folders.dataset_folder(data, _MARKET_ARCHIVE, "market1501"), _MARKET_ARCHIVE)
        return Domain(reid.read_market(root), f"bounding boxes and queries in {root}")

    def expected_labels(self, domain: str) -> Sequence[int]:
        return []

    def training_set(self, source: Domain, seed: int) -> ImageSet:
        return _of_seed(source, "train", seed)

    def class_count(self, training_set: ImageSet) -> int:
        return int(training_set.labels.max()) + 1

    def evaluations(self, source: str, images: int | None) -> list[Evaluation]:
        return [Evaluation(target, images, "mAP") for target in self.targets(source)]

    def test_sets(self, evaluation: Evaluation, domain: Domain, seed: int) -> dict[str, ImageSet]:
        query, gallery = _of_seed(domain, "query", seed).sample(evaluation.images), _of_seed(domain, "gallery", seed)
        matches = [match for index in range(len(query)) for match in true_matches(query, gallery, index)[:1]]
        if not matches:
            raise InputError(f"no query of {self.domains[evaluation.domain]} has a match from another camera")
        if evaluation.images is not None:
            # A sample alone would seldom hold the people who are looked for.
            gallery = gallery.subset(np.union1d(fixed_sample(len(gallery), evaluation.images), matches))
        return {"query": query, "gallery": gallery}

    def score(self, target: str, sets: dict[str, ImageSet], model: Tested) -> dict[str, float]:
        distances = cosine_distances(model.embeddings(sets["query"]), model.embeddings(sets["gallery"]))
        return {f"{metric}/{target}": value for metric, value in retrieval_scores(distances, **sets).items()}

    def columns(self, sources: list[str]) -> list[Column]:
        tasks = {f"{self.domains[s]}->{self.domains[t]}": (s, t) for s in sources for t in self.targets(s)}
        return [
            Column(f"{task} {metric}", {source: [f"{metric}/{target}"]}, group=task)
            for task, (source, target) in tasks.items()
            for metric in METRICS
        ]

    def describe_sample(self, images: int) -> str:
        return f"Scored on at most {images} fixed queries, in a gallery of {images} fixed images and a match for each"

    def describe_columns(self) -> str:
        return "mAP and rank-k (%) by cosine distance, without re-ranking; seed i uses GRID's split i."


def _of_seed(domain: Domain, part: str, seed: int) -> ImageSet:
    return domain.sets[part if part in domain.sets else f"{part}/{seed % reid.GRID_SPLITS}"]
