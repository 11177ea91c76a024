"""DomainNet, from Peng et al., "Moment Matching for Multi-Source Domain Adaptation" (ICCV 2019)."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from sdgbench.orchestrator.benchmarks.base import NO_LISTS, class_names
from sdgbench.orchestrator.benchmarks.class_folders import Transfer
from sdgbench.orchestrator.data import folders, lists
from sdgbench.orchestrator.data.images import Domain, ImageFiles
from sdgbench.orchestrator.errors import InputError

_SYRINGE = 300
_WHOLE = {"real": 172_947, "painting": 72_266, "infograph": 51_605, "clipart": 48_129, "sketch": 69_128}
_WHOLE |= {"quickdraw": 172_500}


class DomainNet(Transfer):
    """345 classes; train on Real and test on the official test lists of the other five domains.

    A source trains on its official training list, and validates on its test list. CPerb's paper gives no recipe, so it
    has PACS's.
    """

    name = "domainnet"
    title = "DomainNet"
    domains = {name: name.title() for name in ("real", "painting", "infograph", "clipart", "sketch", "quickdraw")}
    official: ClassVar = {
        "real": {"train": 120_906, "val": 52_041},
        "painting": {"test": 21_850},
        "infograph": {"test": 15_582},
        "clipart": {"test": 14_604},
        "sketch": {"test": 20_916},
        "quickdraw": {"test": 51_750},
    }
    sources = {"real": 120_906}
    classes = class_names("domainnet")  # not in sorted order
    cited_table = "X"
    scales: ClassVar = {
        "paper": Transfer.scales["paper"] | {"evaluations": 10},
        "medium": Transfer.scales["medium"] | {"epochs": 1, "train_images": 28_000, "eval_images": 2000},
        "small": Transfer.scales["small"] | {"steps": 600, "train_images": 20_000},
        "smoke": Transfer.scales["smoke"] | {"train_images": 64},
    }

    domainbed_scales: ClassVar = {
        **Transfer.domainbed_scales,
        "paper": Transfer.domainbed_scales["paper"] | {"scoring.every": 1000},
    }

    def further_sources(self) -> dict[str, int]:
        return {name: size - self.official[name]["test"] for name, size in _WHOLE.items() if name not in self.sources}

    def whole_size(self, domain: str) -> int:
        return _WHOLE[domain]

    def expected_labels(self, domain: str) -> list[int]:
        # The official test list of Painting has no syringe.
        return [label for label in super().expected_labels(domain) if (domain, label) != ("painting", _SYRINGE)]

    def read(self, data: Path, domain: str) -> Domain:
        return self._read(data, domain, domain in self.sources)

    def read_as_source(self, data: Path, domain: str) -> Domain:
        return self._read(data, domain, is_source=True)

    def read_whole(self, data: Path, domain: str) -> Domain:
        """The archives also hold duplicates, which DomainBed deletes and the official lists leave out."""
        root, present = self._present(data, domain)
        train, test = (_listing(root, f"{domain}_{part}.txt") for part in ("train", "test"))
        if train and test:
            listed = np.union1d(*(lists.listed(listing, present, first_label=0) for listing in (train, test)))
            layout = f"class folders in {present.root}, with the lists in {test.parent}"
            return Domain({"all": present.subset(listed)}, layout)
        if len(present) > _WHOLE[domain]:
            raise InputError(
                f"{present.root} has {len(present):,} images, and DomainBed keeps {_WHOLE[domain]:,} of them. "
                f"Put {domain}_train.txt and {domain}_test.txt, which name those, in {root / 'splits'}."
            )
        return Domain({"all": present}, f"class folders in {present.root}")

    def _present(self, data: Path, domain: str) -> tuple[Path, ImageFiles]:
        root = folders.dataset_folder(data, "domainnet", marks=["*_test.txt", "*/*_test.txt"])
        return root, folders.class_files(folders.needed_child(root, domain), self.classes)

    def _read(self, data: Path, domain: str, is_source: bool) -> Domain:
        root, present = self._present(data, domain)
        train, test = (_listing(root, f"{domain}_{part}.txt") for part in ("train", "test"))
        if test is None:
            if train is not None:
                raise InputError(f"{train} has no {domain}_test.txt beside it")
            return self._unlisted(domain, present, is_source)
        layout = f"class folders in {present.root}, with the lists in {test.parent}"
        tested = lists.listed(test, present, first_label=0)
        if not is_source:
            return Domain({"test": present.subset(tested)}, layout)
        trained = lists.listed(train, present, 0) if train else np.setdiff1d(np.arange(len(present)), tested)
        lists.refuse_overlap(present, trained, tested)
        notes = (
            [] if train else [f"No training list: {self.domains[domain]} trains on every image outside its test list."]
        )
        return Domain({"train": present.subset(trained), "val": present.subset(tested)}, layout, notes)

    def _unlisted(self, domain: str, present: ImageFiles, is_source: bool) -> Domain:
        layout = f"class folders in {present.root}, without lists"
        if not is_source:
            return Domain(
                {"test": present}, layout, [f"No test list: {self.domains[domain]} is tested on all its images."]
            )
        train, val = folders.split_90_10(present)
        return Domain({"train": present.subset(train), "val": present.subset(val)}, layout, [NO_LISTS])


def _listing(root: Path, name: str) -> Path | None:
    places = [folders.child(root, folder) for folder in ("splits", "txt", "image_list")]
    found = [place / name for place in [*places, root] if place and (place / name).exists()]
    if len({path.read_bytes() for path in found}) > 1:
        raise InputError(f"{found[0]} and {found[-1]} differ. Remove one.")
    return found[0] if found else None
