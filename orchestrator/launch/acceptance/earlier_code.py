"""The code before an edit, which comes from the user and never from the store."""

from collections.abc import Iterator, Sequence

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch.acceptance.samples import Kind
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.accepted import Edit
from sdgbench.orchestrator.registry.catalog import ROLES
from sdgbench.orchestrator.registry.plugins import ORIGINS, Given, Plugin
from sdgbench.orchestrator.registry.plugins.files import FilePlugin
from sdgbench.orchestrator.registry.plugins.snapshots import from_git
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.registry.versions import Version, short_id


def earlier_code(
    kind: Kind, today: Sequence[Plugin], before: Sequence[Given], versions: Sequence[Version]
) -> tuple[Plugin, ...]:
    """The plugins that give the kind's stored runs their ids. Leaves today's loaded."""
    used = {(role, part.name): ROLES[role][part.name] for role, part in kind.runs[0].spec.named_parts}
    given: dict[tuple[str, str], Given] = {
        key: ORIGINS[cls].plugin if ORIGINS[cls].path else cls for key, cls in used.items() if cls in ORIGINS
    }
    try:
        for edit in kind.acceptance.edits:
            key = edit.role, edit.name
            version = next((v for v in versions if (v.role, v.name) == key and edit.earlier in v.revisions), None)
            found = next((each for each in _candidates(given[key], before, version) if _is(each, edit, kind)), None)
            if found is None:
                commit = f", from commit {version.commit}" if version and version.commit else ""
                raise InputError(
                    f"the stored runs of {edit.name} were trained on a GPU, compiled, or on another processor or "
                    "library version, so their numbers cannot be repeated here. They are checked against the code "
                    f"that trained them, which is the version {version.id if version else short_id(edit.earlier)}"
                    f"{commit}. {'What --before gives is other code' if before else 'Git does not have it'}, and "
                    "stored code is never run. Give your own copy of it with --before."
                )
            given[key] = found
        return plugins.load_all(given.values())
    finally:
        plugins.load_all(today)


def _candidates(today: Given, before: Sequence[Given], version: Version | None) -> Iterator[Given]:
    yield from before
    if version and isinstance(today, FilePlugin) and (committed := from_git(version, today)):
        yield committed


def _is(code: Given, edit: Edit, kind: Kind) -> bool:
    plugins.load_all([code])
    if (cls := ROLES[edit.role].classes.get(edit.name)) is None:
        return False
    part = next(part for role, part in kind.runs[0].spec.named_parts if (role, part.name) == (edit.role, edit.name))
    return edit.earlier in (revision(cls, part.settings), revision(cls, part.settings, ORIGINS[cls].with_space))
