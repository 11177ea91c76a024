"""A row's `settings_from`, as it is stated."""

from dataclasses import dataclass
from pathlib import Path

from sdgbench.orchestrator.errors import InputError, located
from sdgbench.orchestrator.layout.labels import one_line
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.names import is_path
from sdgbench.orchestrator.planning.sweep.yaml_reader import Entry
from sdgbench.orchestrator.support.files import absolute


@dataclass(frozen=True)
class SettingsFrom:
    sweep: str | None  # a shipped name or an absolute path; None for the sweep that states it
    row: str
    where: str


def read(stated: Entry, folder: Path) -> SettingsFrom:
    if not isinstance(stated.value, dict):
        raise InputError(f"{stated.where}: write `settings_from: {{sweep: main.yaml, row: NAME}}`")
    entries = yaml_reader.with_keys(stated, "settings_from", ["sweep", "row"])
    with located(stated.where):
        named = {key: yaml_reader.text(entry.value, key) for key, entry in entries.items()}
        if "row" not in named:
            raise InputError("settings_from needs the `row` whose settings it takes")
    sweep = named.get("sweep")
    if sweep and is_path(sweep):
        sweep = str(absolute(sweep, folder))
    return SettingsFrom(sweep, one_line(named["row"]), stated.where)
