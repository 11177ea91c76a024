"""What is said of cells whose runs cannot be planned until a search has a winner."""

import shlex
from collections.abc import Collection, Iterator

from sdgbench.orchestrator.planning.expand.block import Block, Point
from sdgbench.orchestrator.planning.expand.expansion import Expansion
from sdgbench.orchestrator.planning.expand.tuned_rows import UNFINISHED, Origin

Places = Collection[tuple[Point, str, int]]  # each with its source and seed


def awaited_sentences(expansion: Expansion, launched: Places | None = None) -> list[str]:
    """One for each search and cause. With `launched`, only for those, and with advice that names a file."""
    rows: dict[str, dict[str, None]] = {}
    for block in expansion.blocks:
        for point in block.points:
            for said in _causes(block, point, launched):
                rows.setdefault(said, {})[point.label] = None
    return [f"{'; '.join(labels)}: {said}" for said, labels in rows.items()]


def _causes(block: Block, point: Point, launched: Places | None) -> Iterator[str]:
    if point.tuned is None:
        return
    origin, places = point.tuned.origin, dict[str, list[str]]()
    for seed, source in block.specs(point):
        if (cause := block.awaited(point, source, seed)) and (launched is None or (point, source, seed) in launched):
            places.setdefault(cause, []).append(f"{block.heading(source)}, seed {seed}")
    for cause, (first, *others) in places.items():
        more = f" and {len(others):,} more" if others else ""
        said = (
            f"the search of {origin.point.label} in {origin.expansion.sweep.name} has no winner for {first}{more}, "
            f"since {cause}."
        )
        yield f"{said} {_advice(origin)}" if launched and cause == UNFINISHED else said


def _advice(origin: Origin) -> str:
    expansion, seeds = origin.expansion, origin.block.seeds
    if not expansion.sweep.address:
        return "Train it first."
    words = [expansion.sweep.address, "--scale", origin.block.scale]
    words += [word for option in expansion.overrides.typed for word in ("--set", option)]
    if "seed" not in expansion.overrides.axes:
        is_count = seeds == list(range(len(seeds)))
        words += ["--seeds", str(len(seeds))] if is_count else ["--set", f"seed={','.join(map(str, seeds))}"]
    return f"Train it first, with your other options: sdgbench run {shlex.join(words)}"
