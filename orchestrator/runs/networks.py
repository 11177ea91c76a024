"""A run's network as it is scored, built without its data."""

from torch import nn

from sdgbench.models.backbone import Backbone, Normalisation
from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.registry.catalog import METHODS, PERTURBATIONS, build_backbone
from sdgbench.orchestrator.spec import RunSpec


def build_network(spec: RunSpec, classes: int, normalisation: Normalisation, shape: tuple[int, int]) -> Backbone:
    """In evaluation mode, with random weights, and with the layers that its method adds or replaces."""
    model = build_backbone(spec, classes, normalisation, None)
    feature = nn.Sequential(*(PERTURBATIONS.build(part) for part in spec.features))
    METHODS.build(spec.method, Setup(model, feature, flip=False, image_shape=shape, sources=len(spec.sources)))
    return model.eval()
