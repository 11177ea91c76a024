"""The CPerb paper says of its Fig. 7 that MixPatch's range encompasses DSU's. docs/cperb.md has these shares."""

import pytest
import torch

from sdgbench import MixPatch
from sdgbench.models.backbone import IMAGENET
from sdgbench.models.resnet import ResNet18
from sdgbench.orchestrator.benchmarks.pacs import PACS
from sdgbench.orchestrator.data.framing import Framing
from sdgbench.perturbations.feature.dsu import DSU


def spreads(patches):
    """Of each channel's mean and variance over the patches of all images, as 2 x C."""
    moments = [torch.stack([patch.mean((2, 3)), patch.var((2, 3), correction=0)]) for patch in patches]
    return torch.cat(moments, dim=1).std(dim=1)


@pytest.mark.slow
@torch.no_grad()
def test_only_a_variance_over_the_batch_spreads_most_channels_as_far_as_dsu(real_data):
    art = PACS().read(real_data, "art_painting").sets["val"].sample(128)
    images = torch.stack([torch.tensor(Framing(224, 224).apply(art.open(i))) for i in range(128)]) / 255
    maps = ResNet18(7, IMAGENET).eval().before(images, "conv1")
    torch.manual_seed(0)
    dsu, shares = spreads([DSU()(maps)]), {}
    for scope in ("image", "batch-variance", "batch"):
        mixpatch = MixPatch(scope=scope)
        draw = mixpatch.draw(maps)
        patches = mixpatch.restyle(maps, draw).tensor_split(draw.row_cuts, dim=2)
        shares[scope] = (spreads(patches) >= dsu).float().mean(dim=1).tolist()
    print(shares)
    assert max(shares["image"]) < 0.5 < min(shares["batch"] + shares["batch-variance"])
