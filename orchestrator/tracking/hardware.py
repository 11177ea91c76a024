"""What a run trained on, from its tags."""


def hardware_name(environment: dict[str, str]) -> str:
    name, threads = environment.get("hardware.processor", "unknown"), environment.get("hardware.threads")
    return name if environment.get("hardware.device") == "cuda" else f"{threads} core{'s' * (threads != '1')} of {name}"


def sole_hardware(tags: dict[str, str]) -> str | None:
    """None unless all of the run is known to have trained on the same."""
    if "hardware.processor" not in tags or "resumed_at" in tags:
        return None
    return hardware_name(tags)
