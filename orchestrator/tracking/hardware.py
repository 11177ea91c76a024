"""What a run trained on, from its tags."""

from sdgbench.orchestrator.training.events import SHARED_GPU

_SAME = "hardware.same"  # whether all attempts at a run had the hardware of the latest


def hardware_name(environment: dict[str, str]) -> str:
    name, threads = environment.get("hardware.processor", "unknown"), environment.get("hardware.threads")
    return name if environment.get("hardware.device") == "cuda" else f"{threads} core{'s' * (threads != '1')} of {name}"


def sole_hardware(tags: dict[str, str]) -> str | None:
    """None unless all of the run is known to have trained on the same, and with a GPU to itself."""
    if tags.get(SHARED_GPU) == "true":
        return None
    if "hardware.processor" not in tags or ("resumed_at" in tags and tags.get(_SAME) != "true"):
        return None
    return hardware_name(tags)


def compared_hardware(earlier: dict[str, str], environment: dict[str, str]) -> dict[str, str]:
    """The tag for a further attempt at a run, from the tags of the attempt before."""
    if "hardware.processor" not in earlier:
        return {}
    is_same = earlier.get(_SAME) != "false" and sole_hardware(earlier) == hardware_name(environment)
    return {_SAME: str(is_same).lower()}
