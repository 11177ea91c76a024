"""ASR-Norm, from Fan et al., "Adversarially Adaptive Normalization for Single Domain Generalization" (CVPR 2021)."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field

from sdgbench.orchestrator.methods.base import Setup
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.methods.networks.asr import replace_batch_norms

LearnedShare = Annotated[float, Field(gt=0, lt=1)]

LEARNED_SHARE = 0.0474  # sigmoid(-3)


class ASRNorm(ERM):
    """Replaces batch norm by a standardisation and a rescaling that are learned from each image's own statistics.

    It follows a third party's code, and trains on no adversarial images.

    Args:
        learned_share: The share that the learned statistics have at the start, beside each image's own. Small images
            leave maps of 2 x 2, and standardising those by their own statistics undoes much of the pretraining, so a
            short run needs a larger share.
    """

    name = "asr-norm"
    replicates = True
    needs = ("batch norm",)
    replaces_batch_norm = True
    known_for = ()
    presets: ClassVar = {"small": {"learned_share": 0.5}}

    def __init__(self, setup: Setup, *, learned_share: LearnedShare = LEARNED_SHARE) -> None:
        super().__init__(setup)
        replace_batch_norms(self.model.net, learned_share)

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return 1.3
