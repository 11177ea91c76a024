"""A run's network as it is scored, built without its data."""

import torch
from torch import nn

from sdgbench.models.backbone import Backbone, Normalisation
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.registry.catalog import METHODS, PERTURBATIONS, build_backbone
from sdgbench.orchestrator.spec import RunSpec

# In the metadata of stored weights whose plugins leave the backbone's predictions alone. It says whether batch norm was
# `folded` for scoring.
PLAIN_NETWORK = "plain_network"


def build_network(spec: RunSpec, classes: int, normalisation: Normalisation, shape: tuple[int, int]) -> Backbone:
    """In evaluation mode, with random weights, and with the layers that its method adds or replaces."""
    model = build_backbone(spec, classes, normalisation, None)
    feature = nn.Sequential(*(PERTURBATIONS.build(part) for part in spec.features))
    METHODS.build(spec.method, Setup(model, feature, flip=False, image_shape=shape, sources=len(spec.sources)))
    return model.eval()


def is_plain(trained: Backbone, spec: RunSpec, normalisation: Normalisation, shape: tuple[int, int]) -> bool:
    """Whether the backbone alone predicts as `trained` does. A method may add layers without weights, as XDED does."""
    plain, state = build_backbone(spec, trained.classes, normalisation, None), trained.net.state_dict()
    shapes = {key: value.shape for key, value in plain.net.state_dict().items()}
    if trained.shuffled_test_batch or shapes != {key: value.shape for key, value in state.items()}:
        return False
    plain.net.load_state_dict(state)
    images = torch.rand(2, 3, *shape).to(trained.mean.device)
    with torch.no_grad():
        return torch.allclose(plain.to(images.device).eval()(images), trained.eval()(images), atol=1e-4, equal_nan=True)
