from itertools import combinations

import numpy as np

from sdgbench.orchestrator.benchmarks.demo import Demo
from sdgbench.orchestrator.benchmarks.splits import Splits
from sdgbench.orchestrator.evaluation.scores import Evaluation


def test_targets_look_different_from_the_source_and_from_each_other():
    source = Demo().read(None, "plain").sets
    targets = [Demo().read(None, name).sets["test"].pixels.astype(float) for name in Demo().targets("plain")]
    assert len(source["train"]) + len(source["val"]) + len(targets[0]) == 1797
    assert all(np.abs(one - other).mean() > 25 for one, other in combinations(targets, 2))
    # A digit's corner is always black in the source.
    assert source["train"].pixels[:, 0, 0].max() == 0
    assert all(target[:, 0, 0].mean() > 25 for target in targets)


def test_plain_digits_that_are_held_out_were_neither_trained_nor_validated_on():
    """Fading can be undone, which shows whose digits a source has."""
    tested = Splits(Demo()).test_sets(Evaluation("plain", None), "plain", Demo().read(None, "plain"), 0)["test"]
    inks = {np.round(image / 255 * 16).astype(int).tobytes() for image in tested.pixels}
    seen = np.concatenate([images.pixels for images in Demo().read_as_source(None, "faded").sets.values()])
    unfaded = {np.round((image / 255 - 0.35) / 0.35 * 16).astype(int).tobytes() for image in seen}
    assert inks.isdisjoint(unfaded)
    assert np.round(Demo().read(None, "plain").sets["val"].pixels[0] / 255 * 16).astype(int).tobytes() in unfaded
