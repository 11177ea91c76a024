"""AMD's cards under a job scheduler. Imports no Ray."""

import os

from sdgbench.orchestrator.support.host import set_environment


def name_cards_for_ray() -> None:
    """Slurm sets ROCR_VISIBLE_DEVICES, which Ray refuses without HIP's variable. That counts among the cards left."""
    cards = os.environ.get("ROCR_VISIBLE_DEVICES")
    if cards is not None and "HIP_VISIBLE_DEVICES" not in os.environ:
        count = len(cards.split(",")) if cards else 0
        set_environment({"HIP_VISIBLE_DEVICES": ",".join(map(str, range(count)))})
