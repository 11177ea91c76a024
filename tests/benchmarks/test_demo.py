from itertools import combinations

import numpy as np

from sdgbench.orchestrator.benchmarks.demo import Demo


def test_targets_look_different_from_the_source_and_from_each_other():
    source = Demo().read(None, "plain").sets
    targets = [Demo().read(None, name).sets["test"].pixels.astype(float) for name in Demo().targets("plain")]
    assert len(source["train"]) + len(source["val"]) + len(targets[0]) == 1797
    assert all(np.abs(one - other).mean() > 25 for one, other in combinations(targets, 2))
    # A digit's corner is always black in the source.
    assert source["train"].pixels[:, 0, 0].max() == 0
    assert all(target[:, 0, 0].mean() > 25 for target in targets)
