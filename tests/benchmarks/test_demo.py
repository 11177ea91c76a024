from itertools import combinations

import numpy as np

from orchestrator.benchmarks.demo import Demo


def test_targets_look_different_from_the_source_and_from_each_other():
    sets = Demo().read(None).sets
    assert sum(len(sets[name]) for name in ("plain/train", "plain/val", "colour/test")) == 1797
    targets = [np.stack(sets[f"{name}/test"].images).astype(float) for name in Demo().targets("plain")]
    assert all(np.abs(one - other).mean() > 25 for one, other in combinations(targets, 2))
    # A digit's corner is always black in the source.
    assert np.stack(sets["plain/train"].images)[:, 0, 0].max() == 0
    assert all(target[:, 0, 0].mean() > 25 for target in targets)
