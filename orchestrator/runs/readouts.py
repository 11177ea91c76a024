"""A row's average and adapter: what names their scores, which runs they can serve, and when they are scored."""

import json
from collections.abc import Sequence
from typing import Any

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.scores import Evaluation, ReadoutPart, ReadoutSpec
from sdgbench.orchestrator.methods.base import Context, Method
from sdgbench.orchestrator.readouts.base import Timeline
from sdgbench.orchestrator.registry.catalog import ADAPT, ADAPTERS, AVERAGE, AVERAGES, ROLES
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.spec import Part, digest


def packed(part: Part) -> ReadoutPart:
    """As a value that can be hashed."""
    key = f"{part.name}-{digest(part.identity())[:8]}"
    return ReadoutPart(key, part.name, part.revision, json.dumps(part.settings | part.outside))


def unpacked(part: ReadoutPart) -> Part:
    return Part(part.name, part.revision, json.loads(part.settings))


def named_parts(readout: ReadoutSpec) -> list[tuple[str, Part]]:
    """Each with its role, as a run's spec gives its own."""
    return [(role, unpacked(part)) for role, part in [(AVERAGE, readout.average), (ADAPT, readout.adapter)] if part]


def is_current(role: str, part: ReadoutPart) -> bool:
    return revision(ROLES[role][part.name], unpacked(part).settings) == part.revision


def build(role: str, part: ReadoutPart, argument: object) -> Any:
    if not is_current(role, part):
        raise InputError(f"the code of {part.name} is not what its scores were planned with. Plan them again.")
    return ROLES[role].build(unpacked(part), argument)


def obstacle(readout: ReadoutSpec, validates: bool, method: type[Method], context: Context) -> str | None:
    """Why it cannot serve this run, if it cannot."""
    if readout.stage and readout.average:
        return f"{readout.average.name} averages over the whole run, and not up to a stage"
    for role, part in named_parts(readout):
        cls = ROLES[role][part.name]
        if context.task not in cls.tasks:
            return f"{part.name} is not defined for {context.task}"
        if cls.needs_source_val and not validates:
            return f"{part.name} needs a source validation set, which {context.benchmark} lacks"
        if lacking := [trait for trait in cls.needs if trait not in context.backbone.traits]:
            return f"{part.name} needs {lacking[0]}, which {context.backbone.name} lacks"
        if "batch norm" in cls.needs and method.replaces_batch_norm:
            return f"{part.name} needs batch norm, which {method.name} replaces"
    return None


def has_curve(readout: ReadoutSpec) -> bool:
    """Whether it is scored at every evaluation. An adapter is not, so that stored weights are enough for it."""
    if readout.stage or readout.adapter:
        return False
    return readout.average is None or AVERAGES[readout.average.name].has_curve


def scored_steps(readout: ReadoutSpec, timeline: Timeline) -> frozenset[int]:
    """The scores of the last one are the run's results."""
    if readout.stage:
        return frozenset([timeline.stage_ends[readout.stage - 1]])
    return timeline.evaluated if has_curve(readout) else frozenset([timeline.total])


def passes(readout: ReadoutSpec) -> float:
    """Through the network, for each image that is scored."""
    return ADAPTERS[readout.adapter.name].passes if readout.adapter else 1


def schedule(evaluations: Sequence[Evaluation], timeline: Timeline) -> dict[int, dict[ReadoutSpec, list[Evaluation]]]:
    """Which evaluations are taken of which readout after each step. The evaluations name no readout."""
    # Every stage, asked for or not, keeps the scores that are taken at its end anyway.
    stages = [ReadoutSpec(number) for number in range(1, len(timeline.stage_ends) + 1)]
    due: dict[int, dict[ReadoutSpec, list[Evaluation]]] = {}
    for readout in dict.fromkeys([ReadoutSpec(), *stages, *(each.readout for each in evaluations)]):
        own = [each.plain for each in evaluations if each.readout == readout]
        for step in (steps := scored_steps(readout, timeline)):
            is_last = step == max(steps)
            due.setdefault(step, {})[readout] = [each for each in own if is_last or each.has_curve]
    return due
