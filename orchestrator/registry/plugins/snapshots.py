"""The loaded plugins as versions for a store, and an earlier version's code from the user's own git repository."""

import os
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic_core import to_jsonable_python

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.registry.accepted import in_force
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.registry.plugins import ACCEPTED, ORIGINS
from sdgbench.orchestrator.registry.plugins.files import FilePlugin, Source
from sdgbench.orchestrator.registry.revisions import REVISIONS, revision
from sdgbench.orchestrator.registry.settings import REQUIRED, declared
from sdgbench.orchestrator.registry.subclasses import presets
from sdgbench.orchestrator.registry.versions import DIRTY, Version
from sdgbench.orchestrator.spec import RunSpec


def versions_of(specs: Iterable[RunSpec]) -> list[Version]:
    """Of each plugged-in component that these runs use."""
    revisions: dict[tuple[str, type[Any]], set[int]] = defaultdict(set)
    for role, part in (each for spec in specs for each in spec.named_parts) if ORIGINS else ():
        if (cls := ROLES[role][part.name]) in ORIGINS:
            revisions[role, cls].add(revision(cls, part.settings))
    return [_version(role, cls, own) for (role, cls), own in revisions.items()]


def _version(role: str, cls: type[Any], revisions: set[int]) -> Version:
    origin, now = ORIGINS[cls], datetime.now(UTC)
    return Version(
        role=role,
        name=cls.name,
        code=REVISIONS[cls],
        created=now,
        used=now,
        commit=_commit(origin.folder, origin.plugin.filenames),
        files=origin.plugin.listing,
        settings=[name for name in declared(cls) if name not in getattr(cls, "outside_id", ())],
        defaults=defaults_of(cls),
        presets=presets_of(cls),
        revisions=sorted(revisions),
        accepted=[
            each
            for each in in_force(ACCEPTED.values())
            if any((edit.role, edit.name) == (role, cls.name) and edit.revision in revisions for edit in each.edits)
        ],
    )


def defaults_of(cls: type[Any]) -> dict[str, Any]:
    found = {}
    for name, setting in declared(cls).items():
        if setting.default is not REQUIRED:
            with suppress(InputError):  # one that its type refuses is in no run
                found[name] = setting.parsed_default
    return found


def presets_of(cls: type[Any]) -> dict[str, dict[str, Any]]:
    if not issubclass(cls, Method):
        return {}
    found = {place: presets(cls, place) for place in cls.presets}
    found |= {protocol_place(is_mnist): cls.domainbed_defaults(is_mnist) for is_mnist in (False, True)}
    return {
        place: to_jsonable_python(dict(values), serialize_unknown=True) for place, values in found.items() if values
    }


def protocol_place(is_mnist: bool) -> str:
    return "DomainBed, MNIST" if is_mnist else "DomainBed"


def from_git(version: Version, today: FilePlugin) -> FilePlugin | None:
    """None unless the repository around the plugin holds each file. The store only says which ones to ask for."""
    inside, sources = today.folder, []
    for name, text in version.files.items():
        blob = _git(inside, "hash-object", "--stdin", given=text.encode())
        content = blob and _git(inside, "cat-file", "blob", blob.decode().strip()) if text else b""
        if content is None:
            return None
        file = PurePosixPath(name)
        is_package = file.name == "__init__.py"
        module = ".".join((file.parent if is_package else file.with_suffix("")).parts)
        sources.append(Source(module, str(Path(today.path).parent / file), content, is_package))
    return FilePlugin.of(today.path, tuple(sources)) if sources else None


def _commit(folder: Path, filenames: Sequence[str]) -> str:
    if not (head := _git(folder, "rev-parse", "--verify", "HEAD")):
        return ""
    # A notebook's cell is no file, so no commit is known to hold it.
    files = [name for name in filenames if Path(name).is_file()]
    is_clean = files and _git(folder, "status", "--porcelain", "--ignored", "--", *files) == b""
    return head.decode().strip() + ("" if is_clean else DIRTY)


def _git(folder: Path, *words: str, given: bytes = b"") -> bytes | None:
    # Inside a git hook, these variables describe another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    line = ["git", "--no-optional-locks", "--literal-pathspecs", *words]
    try:
        return subprocess.run(line, cwd=folder, env=env, input=given, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
