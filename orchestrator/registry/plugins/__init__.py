"""Users' own parts, from files and from classes: which are in the catalogs, and what their code adds to run ids."""

import os
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.registry import accepted
from sdgbench.orchestrator.registry.accepted import Acceptance
from sdgbench.orchestrator.registry.catalog import ROLES, catalog_of
from sdgbench.orchestrator.registry.class_caches import catalog_cache, class_cache
from sdgbench.orchestrator.registry.plugins import changed_defaults, importer
from sdgbench.orchestrator.registry.plugins.classes import ClassPlugin, folder_of
from sdgbench.orchestrator.registry.plugins.files import FilePlugin
from sdgbench.orchestrator.registry.revisions import FOLDER_DIGESTS, REVISIONS, file_digest, named_files, revision
from sdgbench.orchestrator.registry.settings import is_shipped, shipped_base
from sdgbench.orchestrator.spec import Part, RunSpec, digest

Plugin = FilePlugin | ClassPlugin
Given = str | os.PathLike[str] | type | Plugin


class Origin(NamedTuple):
    """Of a plugged-in component."""

    path: str  # that it was given by; empty for a class
    code: str  # a digest
    plugin: Plugin
    folder: Path  # which holds the record of its accepted edits
    with_space: int  # its revision in store formats 1 and 2, which counted its search space


ORIGINS: dict[type, Origin] = {}
ACCEPTED: dict[str, Acceptance] = {}  # those of the loaded plugins, by case
_LOADED: list[Plugin] = []


class _Found(NamedTuple):
    part: type[Any]
    where: str
    revision: int
    origin: Origin


def load_all(items: Iterable[Given]) -> tuple[Plugin, ...]:
    """Make the catalogs hold the shipped parts and these, and no others.

    The result holds the code as it is now. Giving it again, in any process, brings back just that code.
    """
    items = list(items)
    classes = list(dict.fromkeys(item for item in items if isinstance(item, type)))
    others = [_plugin(item) for item in items if not isinstance(item, type)]
    plugins = tuple(dict.fromkeys([*others, *([ClassPlugin.of(classes)] if classes else [])]))
    found = _distinct([each for plugin in plugins for each in _parts(plugin)])
    if found or ORIGINS:
        class_cache.clear()
    _unload()
    try:
        for each in found:
            with located(each.where):
                catalog_of(each.part).add(each.part)
            ORIGINS[each.part], REVISIONS[each.part] = each.origin, each.revision
    except Exception:
        _unload()
        raise
    _LOADED.extend(plugins)
    ACCEPTED.update(accepted.by_case(each for plugin in plugins for each in plugin.accepted))
    return plugins


def require(plugins: Sequence[Plugin], specs: Iterable[RunSpec]) -> None:
    """Before training: load the plugins, and refuse a run whose id stands for other code or other files."""
    if list(plugins) != _LOADED:
        load_all(plugins)
    FOLDER_DIGESTS.clear()
    same = {(edit.revision, edit.earlier) for plugin in plugins for each in plugin.accepted for edit in each.edits}
    for role, part in (each for spec in specs for each in spec.named_parts):
        cls = ROLES[role][part.name]
        if (own := revision(cls, part.settings)) != part.revision and (own, part.revision) not in same:
            raise InputError(_not_as_planned(cls, named_files(cls, part.settings)))


def _not_as_planned(part: type[Any], files: dict[str, str]) -> str:
    named = "".join(f", or the content of {file}," for file in files)
    message = f"the code of {part.name}{named} is not what this run was planned with. Plan it again."
    for key in dict.fromkeys(files.values()):
        fix = "list the setting in the class's `outside_id`"
        message += f" The content of what {key} names counts in run ids. If {part.name} writes it, {fix}."
    return message


def used_by(specs: Iterable[RunSpec], readouts: Iterable[tuple[str, Part]] = ()) -> tuple[list[str], dict[str, str]]:
    """The paths that --plugin needs for these runs. Then those and the files that settings name, with digests."""
    parts = [*(each for spec in specs for each in spec.named_parts), *readouts] if ORIGINS else []
    used = [(ROLES[role][part.name], part) for role, part in parts]
    classes = {cls for cls, _ in used}
    code = {each.path: each.code for cls, each in ORIGINS.items() if each.path and cls in classes}
    files = {
        file: content
        for cls, part in used
        for file in named_files(cls, part.settings)
        if (content := file_digest(file))
    }
    return list(code), files | code


def as_given(loaded: Iterable[Plugin]) -> list[Given]:
    """The files and classes that they were made of, which may have been edited since."""
    return [item for each in loaded for item in ([each.path] if isinstance(each, FilePlugin) else each.originals)]


def blamed(error: BaseException) -> str | None:
    """The error with the last line of a plugin that it passed through, if it passed through any."""
    files = {file for plugin in _LOADED for file in plugin.filenames}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
    return f"{frames[-1].filename}, line {frames[-1].lineno}: {type(error).__name__}: {error}" if frames else None


def _plugin(item: object) -> Plugin:
    if isinstance(item, FilePlugin | ClassPlugin):
        return item
    if isinstance(item, str | os.PathLike):
        plugin = importer.with_all_imports(Path(item))
        return replace(plugin, accepted=tuple(accepted.read(plugin.folder)))
    raise InputError(f"a plugin is a path or a class, not an object of the type {type(item).__name__}")


def _parts(plugin: Plugin) -> list[_Found]:
    if isinstance(plugin, ClassPlugin):
        return [
            _Found(
                part,
                f"the class {part.__name__}",
                _mixed(code, part.revision),
                Origin("", code, plugin, folder_of(part), _mixed(whole, part.revision)),
            )
            for part, (code, whole) in zip(plugin.parts(), plugin.digests, strict=True)
        ]
    places, used = importer.parts(plugin), changed_defaults.used_in(plugin.trees)
    own, with_spaces = (_revisions(places, code, used) for code in (plugin.code, plugin.code_with_spaces))
    return [
        _Found(
            part, where, own[part], Origin(plugin.path, digest(plugin.code), plugin, plugin.folder, with_spaces[part])
        )
        for part, where in places.items()
    ]


def _revisions(parts: Iterable[type[Any]], code: str, used: set[str]) -> dict[type, int]:
    found: dict[type, int] = {}
    for part in parts:
        # Edited code makes other runs, and so does a new revision of the class that it builds on.
        base = next(cls for cls in part.__mro__ if cls in found or "revision" in vars(cls))
        changes: list[object] = [*changed_defaults.relied_on(part, used)]
        states_revision = base not in found and not is_shipped(base)
        if states_revision and (shipped := shipped_base(part)) and shipped.revision != 1:
            changes.append(shipped.revision)  # which its own would hide
        found[part] = _mixed(code, found.get(base, part.revision), *changes)
    return found


def _mixed(code: str, inherited: int, *changes: object) -> int:
    return int(digest([code, inherited, *changes])[:12], 16)


def _distinct(found: list[_Found]) -> list[_Found]:
    """One plugin may import a part from another. It then belongs to the one that defines it."""

    def is_own(each: _Found) -> bool:
        return each.where.startswith(each.origin.path)

    taken = {(each.where, each.part.name) for each in found if is_own(each)}
    imported = {(each.where, each.part.name): each for each in found if not is_own(each)}
    return [*filter(is_own, found), *(each for key, each in imported.items() if key not in taken)]


def _unload() -> None:
    for catalog in ROLES.values():
        catalog.remove_added()
    ORIGINS.clear()
    ACCEPTED.clear()
    REVISIONS.clear()
    FOLDER_DIGESTS.clear()
    _LOADED.clear()
    catalog_cache.clear()
