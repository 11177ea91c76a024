"""How fast runs trained and were tested, as stored runs or a probe measured it."""

from collections.abc import Iterable
from typing import NamedTuple

from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.tracking.hardware import hardware_name
from sdgbench.orchestrator.tracking.records import RunRecord


class Timing(NamedTuple):
    spec: RunSpec
    training: float  # images a second
    testing: float | None
    on_gpu: bool


def stored_timings(records: Iterable[RunRecord]) -> dict[str, list[Timing]]:
    """By hardware. The latest hardware and the latest timings come last."""
    found: dict[str, list[Timing]] = {}
    for record in records:
        # A resumed run may have changed hardware, and a plugin's run cannot be weighed without the plugin.
        known = all(part.name in ROLES[role].classes for role, part in record.spec.named_parts)
        # A smoke run is over before it reaches its speed.
        is_steady = "resumed_at" not in record.tags and record.tags.get("scale") != "smoke"
        if known and "speed/images_per_second" in record.metrics and is_steady:
            timings = found.pop(name := hardware_name(record.tags), [])
            timings.append(timing(record.spec, record.metrics, record.tags.get("hardware.device")))
            found[name] = timings
    return found


def timing(spec: RunSpec, metrics: dict[str, float], device: str | None) -> Timing:
    return Timing(
        spec, metrics["speed/images_per_second"], metrics.get("speed/test_images_per_second"), device == "cuda"
    )
