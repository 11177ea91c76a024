"""Rows with `version`: the ids that a plugin's earlier code gave its runs. They are only looked up, never trained.

That code is not run. Today's class resolves the row, with the defaults that the store has kept of the earlier one.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.planning.expand.resolve import Resolved
from sdgbench.orchestrator.planning.expand.search_candidates import Resolver
from sdgbench.orchestrator.planning.sweep.assignments import Assignment, assign, keys, qualified_key
from sdgbench.orchestrator.planning.sweep.loading import RowVersion
from sdgbench.orchestrator.registry.accepted import as_accepted, by_case
from sdgbench.orchestrator.registry.catalog import BENCHMARKS, ROLES
from sdgbench.orchestrator.registry.plugins import ORIGINS
from sdgbench.orchestrator.registry.plugins.snapshots import defaults_of, presets_of, protocol_place
from sdgbench.orchestrator.registry.revisions import revision
from sdgbench.orchestrator.registry.versions import Version, choose_version, has_id
from sdgbench.orchestrator.spec import Part, RunSpec


class VersionRow:
    def __init__(
        self,
        wanted: RowVersion,
        stored: Sequence[Version] | None,
        today: Resolver,
        own: Sequence[Assignment],
        scale: str,
    ) -> None:
        """`stored` is None without a store. `own` are the assignments that the row's label stands for."""
        self._wanted, self._stored, self._today, self._own, self._scale = wanted, stored, today, own, scale
        self.problem: str | None = None  # why it has no runs, once it is resolved
        self.names: list[str] = []  # of the components that are shown as they were

    def resolve(self, stated: list[Assignment], sources: int) -> Resolved:
        found = self._today(stated, sources)
        with located(self._wanted.where):
            versions = self._versions(found.spec)
            if not versions:
                # No run has this revision.
                return replace(found, spec=replace(found.spec, method=replace(found.spec.method, revision=0)))
            changed = [each for version in versions.values() for each in self._changed_defaults(version, found.spec)]
        found = self._today(changed + stated, sources) if changed else found
        with located(self._wanted.where):
            spec = found.spec.with_parts(
                lambda role, part: self._as_it_was(part, versions.get((role, part.name)), found.spec)
            )
        accepted = by_case(each for version in versions.values() for each in version.accepted)
        return replace(found, spec=as_accepted(spec, sources, accepted))

    def _versions(self, spec: RunSpec) -> dict[tuple[str, str], Version]:
        plugged = [(role, part.name) for role, part in spec.named_parts if ROLES[role][part.name] in ORIGINS]
        if not plugged:
            raise InputError("only a plugin has versions, and this row uses none")
        stored, typed = [each for each in self._stored or () if (each.role, each.name) in plugged], self._wanted.id
        try:
            named = choose_version(typed, stored, " or ".join(name for _, name in plugged))
        except InputError as error:
            self.problem = None if self._stored is None else str(error)
            return {}
        # The other components of its files were edited with it.
        found = {}
        for key in plugged:
            own = [each for each in stored if (each.role, each.name) == key]
            same = [each for each in own if has_id(each.code, typed)] or [v for v in own if v.files == named.files]
            if len(same) == 1:
                found[key] = same[0]
        self.names = [name for _, name in found]
        return found

    def _changed_defaults(self, version: Version, spec: RunSpec) -> list[Assignment]:
        cls = ROLES[version.role][version.name]
        then, now = (
            self._in_effect(version, defaults, presets, spec)
            for defaults, presets in [(version.defaults, version.presets), (defaults_of(cls), presets_of(cls))]
        )
        changed = {key: value for key, value in then.items() if key in keys() and (key, value) not in now.items()}
        where = f"the default in version {version.id}"
        return [each for key, value in changed.items() for each in assign(key, value, where, Path())]

    def _in_effect(
        self, version: Version, defaults: dict[str, Any], presets: dict[str, dict[str, Any]], spec: RunSpec
    ) -> dict[str, Any]:
        """The value of each setting that a row does not state, by its qualified key."""
        benchmark, values = spec.benchmark.name, dict(defaults)
        places = [benchmark, self._scale, f"{benchmark}/{self._scale}"]
        if spec.protocol:
            places.append(protocol_place(getattr(BENCHMARKS[benchmark], "is_mnist", False)))
        for place in places:
            values |= presets.get(place, {})
        return {key if "." in key else _key(version, key): value for key, value in values.items()}

    def _as_it_was(self, part: Part, version: Version | None, spec: RunSpec) -> Part:
        if version is None:
            return part
        cls = ROLES[version.role][version.name]
        added = [name for name in part.settings if name not in version.settings]
        for each in self._own:
            if (owner := each.owners.get((version.role, version.name))) and owner.setting.name in added:
                raise InputError(f"the version {version.id} of {version.name} has no setting {owner.setting.name}")
        then = self._in_effect(version, version.defaults, version.presets, spec)
        removed = {
            name: then.get(_key(version, name)) for name in version.settings if _key(version, name) not in keys()
        }
        return replace(
            part,
            revision=revision(cls, {k: v for k, v in part.settings.items() if k not in added}, version.code),
            settings=part.settings | removed,
            unhashed=(*part.unhashed, *added),
        )


def _key(version: Version, setting: str) -> str:
    return qualified_key(version.role, version.name, setting)
