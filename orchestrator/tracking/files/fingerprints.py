"""Comparing a dataset's domains as two launches saw them."""

from sdgbench.orchestrator.data.images import Fingerprint
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.store_files import PinnedDomain


def differences(then: dict[str, PinnedDomain], now: dict[str, PinnedDomain]) -> list[str]:
    """Between the domains that both have."""
    return [line for name in now if name in then for line in _differences(name, then[name], now[name])]


def _differences(domain: str, then: PinnedDomain, now: PinnedDomain) -> list[str]:
    changed = [
        name for name, fingerprint in now.sets.items() if not fingerprint.matches(then.sets.get(name, fingerprint))
    ]
    if not changed or not then.shares_runs_with(now):
        return []
    differences = [f"{domain}/{name} {_difference(then.sets[name], now.sets[name])}" for name in changed[:3]]
    return differences + [
        f"it was noted then that: {note.removesuffix('.')}" for note in then.notes if note not in now.notes
    ]


def _difference(then: Fingerprint, now: Fingerprint) -> str:
    if then.images != now.images:
        return f"has {plural(now.images, 'image')} and had {then.images:,}"
    return "has other labels" if then.labels != now.labels else "has other image content"
