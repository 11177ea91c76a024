"""RSC with ASR-Norm, from Fan et al., "Adversarially Adaptive Normalization for Single Domain Generalization"
(CVPR 2021).
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from sdgbench.orchestrator.methods.asr_norm import LEARNED_SHARE, ASRNorm, LearnedShare
from sdgbench.orchestrator.methods.base import Setup, Share
from sdgbench.orchestrator.methods.networks.asr import replace_batch_norms
from sdgbench.orchestrator.methods.rsc import BATCH_SHARES, CHANNEL_SHARE, RSC, SPATIAL_SHARE, Shares


class RSCWithASR(RSC):
    """RSC, on a network whose batch norms are replaced by ASR-Norm.

    The authors' recipe is not published. It takes RSC's, with the colour view, so that only the norms differ.

    Args:
        learned_share: The share that the learned statistics have at the start, as in `asr-norm`.
    """

    name = "rsc-asr"
    replicates = True
    needs = (*RSC.needs, *ASRNorm.needs)
    replaces_batch_norm = True
    known_for = ()
    presets: ClassVar = {**RSC.presets, **ASRNorm.presets}

    def __init__(
        self,
        setup: Setup,
        *,
        spatial_share: Share = SPATIAL_SHARE,
        channel_share: Share = CHANNEL_SHARE,
        batch_shares: Shares = BATCH_SHARES,
        learned_share: LearnedShare = LEARNED_SHARE,
        colour_view: bool = False,
    ) -> None:
        super().__init__(
            setup,
            spatial_share=spatial_share,
            channel_share=channel_share,
            batch_shares=batch_shares,
            colour_view=colour_view,
        )
        replace_batch_norms(self.model.net, learned_share)

    @classmethod
    def passes(cls, settings: Mapping[str, Any]) -> float:
        return super().passes(settings) * ASRNorm.passes(settings)
