"""Digits, as set up by Volpi et al., "Generalizing to Unseen Domains via Adversarial Data Augmentation" (NeurIPS 2018).

MNIST is by LeCun, Cortes and Burges; SVHN by Netzer et al.; MNIST-M and SYN by Ganin and Lempitsky; USPS by Hull.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from sdgbench.orchestrator.benchmarks.base import Benchmark
from sdgbench.orchestrator.data import digit_formats, digit_layouts
from sdgbench.orchestrator.data.images import Domain
from sdgbench.orchestrator.errors import InputError

_GREY = ("mnist", "usps")
_SEARCH_DIGITS = 10_000


class Digits(Benchmark):
    """Train on the first 10,000 MNIST digits, and test on SVHN, MNIST-M, SYN and USPS.

    The recipe is PDEN's. The source's validation set is MNIST's test set, as in the papers. MNIST-M is made from that
    set, so a search or a grid validates on the last 10,000 training digits, as `accuracy/source_val.search`. A copy
    with no digits to spare, such as Digits-DG, uses its validation set for both.

    As one of several sources, a target trains on nine tenths of its test set. MNIST-M can be a source only beside
    MNIST, so `leave-one-out` is refused. SVHN's training split serves only fine-tuning with `shots`.
    """

    name = "digits"
    title = "Digits"
    domains = {
        "mnist": "MNIST",
        "svhn": "SVHN",
        "mnist_m": "MNIST-M",
        "syn": "SYN",
        "usps": "USPS",
        "svhn_train": "SVHN's training split",
    }
    official: ClassVar = {
        "mnist": {"train": 10_000, "val": 10_000},
        "svhn": {"test": 26_032},
        "mnist_m": {"test": 9001},
        "syn": {"test": 9553},
        "usps": {"test": 2007},
        "svhn_train": {"train": 73_257},
    }
    sources = {"mnist": 10_000}
    classes = tuple("0123456789")
    few_shot_domain = "svhn_train"
    scores_every_stage = True
    has_search_set = True  # `val` is MNIST's test set, as in the papers, and the target MNIST-M is made from that

    normalisation = (0, 0, 0), (1, 1, 1)
    # PDEN's, for its baseline and its pre-training.
    recipe: ClassVar = {
        "backbone": "digitnet",
        "image_size": 32,
        "flip": False,
        "optimiser": "adam",
        "lr": 1e-4,
        "weight_decay": 0,
        "schedule": "constant",
    }
    scales: ClassVar = {
        "paper": {"batch_size": 256, "steps": 5000, "evaluations": 10},
        "medium": {"batch_size": 256, "steps": 1500},
        "small": {"batch_size": 32, "steps": 1500, "eval_images": 2000, "tuning_steps": 100},
        "smoke": {"batch_size": 8, "steps": 4, "eval_images": 32, "tuning_steps": 2},
    }

    def read(self, data: Path, domain: str) -> Domain:
        copy = digit_layouts.find(data, domain)
        sets = copy.read()
        if domain in self.sources:
            digits = sets["train"]
            trained, unused = np.split(np.arange(len(digits)), [self.sources[domain]])
            sets["train"] = digits.subset(trained)
            if len(unused):
                sets["search"] = digits.subset(unused[-_SEARCH_DIGITS:])
        if domain in _GREY:
            sets = {name: digit_formats.enlarged(images) for name, images in sets.items()}
        notes = [copy.layout.note.format(self.domains[domain])] if copy.layout.note else []
        return Domain(sets, f"{copy.layout.title} in {copy.folder}", notes)

    def check_sources(self, sources: Sequence[str]) -> None:
        if "mnist_m" in sources and "mnist" not in sources:
            raise InputError(
                "MNIST-M's images are MNIST's test digits in colour, so a run that trains on it cannot be tested on "
                "MNIST. To hold each domain out, give `source: [svhn+syn+usps, mnist+mnist_m+syn+usps, "
                "mnist+svhn+syn+usps, mnist+svhn+mnist_m+usps, mnist+svhn+mnist_m+syn]`."
            )
