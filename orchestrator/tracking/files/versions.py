"""The folder `versions/` of a store or a `train` folder, with a file for each version of a plugin's component."""

from collections.abc import Iterable
from pathlib import Path

from sdgbench.orchestrator.registry.versions import Version, is_plugins, short_id
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support.checksums import DamagedError
from sdgbench.orchestrator.support.files import safe_name
from sdgbench.orchestrator.tracking.files.store_files import StoreFiles, read_json, write_json

_ADVICE = "It holds a version of a plugin's code, and no score. Put back a copy, or launch that version again."


class VersionIds:
    """Those of the plugins that a run's id holds. An accepted edit leaves a run with the version that it had."""

    def __init__(self, store: StoreFiles) -> None:
        self._ids = {revision: each.id for each in read_versions(store) for revision in each.revisions}

    def of(self, spec: RunSpec) -> list[str]:
        revisions = (part.revision for _, part in spec.named_parts if is_plugins(part.revision))
        return list(dict.fromkeys(self._ids.get(revision, short_id(revision)) for revision in revisions))


def read_versions(store: StoreFiles) -> list[Version]:
    """The oldest first. Says so if one is damaged."""
    found = [version for path in store.folder.glob("versions/[!.]*.json") if (version := _read(store, path))]
    return sorted(found, key=lambda version: version.created)


def save_versions(store: StoreFiles, versions: Iterable[Version]) -> None:
    for version in versions:
        path = store.folder / "versions" / f"{safe_name(f'{version.role}-{version.name}')}.{version.code:012x}.json"
        known = _read(store, path) if path.exists() else None
        if (joined := known.joined(version) if known else version) != known:
            write_json(path, joined)


def _read(store: StoreFiles, path: Path) -> Version | None:
    try:
        return read_json(path, Version, _ADVICE)
    except DamagedError as error:
        store.say_once(str(error))
        return None
