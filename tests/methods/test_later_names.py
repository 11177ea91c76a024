"""What a shipped part gained must not share a name with what an older subclass stores."""

import pytest
import torch
from torch import nn

from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS, PERTURBATIONS
from sdgbench.orchestrator.registry.settings import added_settings, is_shipped

NORMALISATION = ((0.5,) * 3, (0.5,) * 3)
GAINED = [
    cls
    for catalog in (METHODS, PERTURBATIONS, BACKBONES)
    for cls in catalog.classes.values()
    if is_shipped(cls) and added_settings(cls)
]
# These are idle at the old value of another setting, and so need no old value themselves.
ALSO = {"cperb": ["strong_operations", "strong_magnitude"]}


def built(cls):
    if cls in PERTURBATIONS.classes.values():
        return cls()
    is_backbone = cls in BACKBONES.classes.values()
    with torch.device("meta"):  # which draws no weights
        model = (cls if is_backbone else BACKBONES["resnet18"])(3, NORMALISATION, weights=None)
    return model if is_backbone else cls(Setup(model, nn.Sequential(), flip=True))


@pytest.mark.parametrize("cls", GAINED, ids=lambda cls: cls.name)
def test_no_later_setting_is_an_attribute(cls):
    part = built(cls)
    later = [*added_settings(cls), *ALSO.get(cls.name, [])]
    assert not [prefix + name for name in later for prefix in ("", "_") if hasattr(part, prefix + name)]
