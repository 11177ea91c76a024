"""Which runs are spread over several processes."""

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.registry.settings import is_shipped
from sdgbench.orchestrator.spec import RunSpec


def replica_count(spec: RunSpec) -> int:
    """Fine-tuning has one, since its batches are small. A run that was stored earlier may lack the setting."""
    return 1 if spec.fine_tuning else int(spec.recipe.settings.get("replicas", 1))


def require_replicable(method: type[Method], count: int) -> None:
    if count == 1 or (vars(method).get("replicates") is True and not method.updates_twice()):
        return
    cure = "" if is_shipped(method) else " If it keeps nothing of its own between steps, give it `replicates = True`."
    raise InputError(
        f"{method.name} cannot be trained with recipe.replicas {count}. "
        f"Give its row `recipe.replicas: 1`, with `accumulate` if its batch does not fit.{cure}"
    )
