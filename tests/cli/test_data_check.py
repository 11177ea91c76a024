"""What a launch says about data that a store knows otherwise, and about the user's weights."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.data import images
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


def pin(store, found):
    store.pin_data("folder:birds", found.found["folder:birds"])


def test_runs_whose_ids_lack_the_classes_bind_no_later_ones(birds, store, available):
    sets = Folder(path=birds).read(None, "night").sets
    one_class = {part: ImageFiles(np.zeros_like(s.labels), s.root, s.names).fingerprint for part, s in sets.items()}
    store.pin_data("folder:birds", earlier := {"night": PinnedDomain(one_class, [])})
    available().refuse_other_data(store)
    pin(store, available())
    store.pin_data("folder:birds", earlier)  # as a merge would
    available().refuse_other_data(store)
    Image.new("RGBA", (4, 4)).save(birds / "night/owl/00.png")
    with pytest.raises(InputError, match="night/train has other image content"):
        available().refuse_other_data(store)


def test_a_store_that_knows_only_a_sample_of_a_large_set_learns_the_rest(tiny_pacs, store, monkeypatch):
    monkeypatch.setattr(images, "_LARGE_SET", 5)
    monkeypatch.setattr(images, "_SAMPLE", 4)
    for number, path in enumerate(sorted(tiny_pacs.glob("pacs/images/photo/*/*"))):
        path.write_bytes(path.read_bytes() + bytes(number + 1))
    plan = make_plan([{"benchmark": "pacs", "method": "erm", "source": "photo"}], scale="smoke")
    found = AvailableData(plan, {}, tiny_pacs, store)
    whole = found.found["pacs"]["photo"].sets["test"]
    store.pin_data("pacs", {"photo": PinnedDomain({"test": whole._replace(content=whole.content[:64])}, [])})
    assert store.pinned_data("pacs")["photo"].sets["test"] != whole
    found.refuse_other_data(store)
    store.pin_data("pacs", found.found["pacs"])
    assert store.pinned_data("pacs")["photo"].sets == found.found["pacs"]["photo"].sets


def test_a_launch_refuses_a_target_that_copies_its_source(birds, store, available):
    shutil.copytree(birds / "day", birds / "dusk")
    with pytest.raises(InputError, match="every test image of dusk is a copy"):
        available()


@pytest.mark.parametrize("head", [{}, {"module.fc.weight": torch.ones(31, 512)}])
def test_a_classifier_that_is_replaced_is_mentioned(available, tmp_path, head):
    torch.save({"conv1.weight": torch.ones(1)} | head, tmp_path / "mine.pth.tar-60")
    notes = " ".join(available(f"weights={tmp_path}/mine.pth.tar-60").notes())
    assert ("mine.pth.tar-60 (31 classes) is replaced" in notes) == ("`sdgbench score`" in notes) == bool(head)
