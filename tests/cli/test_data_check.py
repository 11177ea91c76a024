"""What a launch says about data that a store knows otherwise, and about the user's weights."""

import numpy as np
import pytest
import torch
from PIL import Image

from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.data.images import ImageFiles
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.data_check import AvailableData
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain
from tests import miniature


@pytest.fixture
def birds(tmp_path):
    return miniature.birds(tmp_path / "birds", 2)


@pytest.fixture
def available(birds, sweep_file, store):
    def find(*overrides):
        sweep = sweep_file("benchmark: {name: folder, path: birds}\nmethod: erm\nsource: day")
        return AvailableData(make_plan([sweep], scale="smoke", seeds=1, overrides=list(overrides)), {}, None, store)

    return find


def pin_plain_reading(store, birds, relabel=lambda labels: labels):
    """As the first release did."""
    for name in ("day", "night"):
        sets = Folder(path=birds).read(None, name).sets
        plain = {part: ImageFiles(relabel(s.labels), s.root, s.names).fingerprint for part, s in sets.items()}
        store.pin_data("folder:birds", {name: PinnedDomain(plain, [])})


def test_a_store_of_the_old_reading_is_refused_with_the_reason(birds, store, available):
    Image.new("RGBA", (4, 4)).save(birds / "night/owl/00.png")
    pin_plain_reading(store, birds)
    with pytest.raises(InputError, match=r"folder:birds \(night\) as an earlier release.*transparent.*another --store"):
        available().refuse_other_data(store)


def test_a_store_whose_pixels_are_the_same_is_accepted_until_they_change(birds, store, available):
    pin_plain_reading(store, birds)
    available().refuse_other_data(store)
    Image.new("RGBA", (4, 4)).save(birds / "night/owl/00.png")
    with pytest.raises(InputError, match="night/train has other image content"):
        available().refuse_other_data(store)


def test_a_store_that_saw_one_class_is_refused_with_the_reason(birds, store, available):
    pin_plain_reading(store, birds, np.zeros_like)
    with pytest.raises(InputError, match="for one class"):
        available().refuse_other_data(store)


@pytest.mark.parametrize("head", [{}, {"module.fc.weight": torch.ones(31, 512)}])
def test_a_classifier_that_is_replaced_is_mentioned(available, tmp_path, head):
    torch.save({"conv1.weight": torch.ones(1)} | head, tmp_path / "mine.pth.tar-60")
    notes = " ".join(available(f"weights={tmp_path}/mine.pth.tar-60").notes())
    assert ("mine.pth.tar-60 (31 classes) is replaced" in notes) == ("`sdgbench score`" in notes) == bool(head)
