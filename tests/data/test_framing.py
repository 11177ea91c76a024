import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms

from sdgbench.orchestrator.data.framing import Framing, random_box


@given(width=st.integers(30, 500), height=st.integers(30, 500))
def test_the_centre_crop_equals_torchvisions(width, height):
    image = Image.fromarray(np.random.RandomState(0).randint(0, 256, (height, width, 3), np.uint8))
    expected = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), transforms.PILToTensor()])(image)
    assert np.array_equal(Framing(224, 224, "centre").apply(image), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(500, 375), (60, 900)])
def test_random_boxes_are_distributed_as_torchvisions(width, height):
    torch.manual_seed(0)
    image, draws = torch.zeros(3, height, width), random.Random(0)
    theirs = np.array(
        [transforms.RandomResizedCrop.get_params(image, [0.08, 1], [3 / 4, 4 / 3]) for _ in range(20_000)]
    )
    left, top, right, bottom = np.array([random_box(width, height, 0.08, draws) for _ in range(20_000)]).T
    for ours, column in zip([top, left, bottom - top, right - left], theirs.T, strict=True):
        assert ks_2samp(ours, column).statistic < 0.02
