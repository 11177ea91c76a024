"""A bundle's copies of sweep files and plugins, and launches that name those copies."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import yaml

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.layout.table import Layout
from sdgbench.orchestrator.planning.sweep import yaml_reader
from sdgbench.orchestrator.planning.sweep.names import is_path, shipped
from sdgbench.orchestrator.planning.sweep.yaml_reader import split_table
from sdgbench.orchestrator.registry import accepted
from sdgbench.orchestrator.registry.plugins.files import FilePlugin
from sdgbench.orchestrator.report.anonymous import without_paths
from sdgbench.orchestrator.report.bundle.contents import Contents
from sdgbench.orchestrator.support.files import absolute, replacing
from sdgbench.orchestrator.support.version import VERSION

SWEEPS, PLUGINS, INPUTS = "sweeps", "plugins", "inputs"


class Project:
    """Writes them into a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.has_classes = False  # as plugins, which have no file to copy
        self._plugin_folders: dict[Path, Path] = {}
        self._inputs: dict[Path, str] = {}

    @property
    def inputs(self) -> list[str]:
        """Where the copies expect the files that the originals name by absolute paths."""
        return sorted(self._inputs.values())

    def add(self, contents: Contents) -> Layout:
        """Returns the table's launch."""
        layout = contents.layout
        files = [Path(each) for each in (layout.address, *contents.origins) if is_path(each)]
        for origin in contents.origins:
            self._add_sweep(origin, files)
        if layout.content:
            content = {key: value for key, value in json.loads(layout.content).items() if key != "name"}
            text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
            copy = self._add_text(f"{layout.sweep}.yaml", text, Path(layout.folder), files)
        else:
            copy = self._add_sweep(layout.address, files)
        copies = [self._add_plugin(each) for each in contents.plugins if isinstance(each, FilePlugin)]
        self.has_classes |= len(copies) < len(contents.plugins)
        arguments = [
            layout.address if layout.address in shipped() else str(copy),
            *(word for option in layout.given("--set") for word in ("--set", self._moved_option(option))),
            *(word for path in copies for word in ("--plugin", str(path))),
            *(word for folder in layout.given("--data") for word in ("--data", folder)),
        ]
        return replace(
            without_paths(replace(layout, content="", folder="")),
            definition=split_table(yaml_reader.read(copy, copy.name))[0],
            arguments=arguments,
            plugins={},
            folder=str(self.folder) if layout.given("--set") else "",
            is_merged=True,
            bundled_by=VERSION,
            suffix="",
            images={},
        )

    def _add_sweep(self, address: str, files: Sequence[Path]) -> Path:
        file = shipped().get(address) or Path(address)
        text = file.read_text(encoding=yaml.reader.Reader(file.read_bytes()).encoding)
        return self._add_text(file.name, text, file.parent, files)

    def _add_text(self, name: str, text: str, start: Path, files: Sequence[Path]) -> Path:
        """Comments and layout stay. `files` are the sweeps that are copied, which then lie side by side."""
        moved = self._moved(text, "../", {file: file.name for file in files}, start)
        return self._write(self.folder / SWEEPS / name, without_paths(moved).encode())

    def _moved_option(self, option: str) -> str:
        key, _, value = (part.strip() for part in option.partition("="))
        if value[0] in "[{":
            value = self._moved(value, "", {}, Path())
        else:
            value = ",".join(self._input(item.strip()) or item for item in value.split(","))
        return f"{key}={without_paths(value)}"

    def _moved(self, text: str, to_top: str, copies: dict[Path, str], start: Path) -> str:
        """YAML in which each absolute path, and each path of a file in `copies`, leads into the bundle."""
        pieces, done = [], 0
        for token in yaml.scan(text, yaml.BaseLoader):
            if isinstance(token, yaml.ScalarToken):
                typed = token.value.strip()
                place = self._input(typed) if absolute(typed, start) not in copies else None
                new = to_top + place if place else copies.get(absolute(typed, start), typed)
                if new != typed:
                    old = text[token.start_mark.index : token.end_mark.index].rstrip()
                    pieces += [text[done : token.start_mark.index], json.dumps(new, ensure_ascii=False)]
                    done = token.start_mark.index + len(old)
        return "".join([*pieces, text[done:]])

    def _input(self, typed: str) -> str | None:
        """None unless it is an absolute path. Its last name stays, since that labels a dataset."""
        if not typed.startswith(("/", "~/")) or not (path := absolute(typed)).exists() or not path.name:
            return None
        if path not in self._inputs:
            namesakes = sum(each.name == path.name for each in self._inputs)
            self._inputs[path] = f"{INPUTS}/{namesakes + 1}/{path.name}" if namesakes else f"{INPUTS}/{path.name}"
        return self._inputs[path]

    def _add_plugin(self, plugin: FilePlugin) -> Path:
        """Every module that it imports lies beside it. Plugins from different folders stay apart."""
        origin, count = Path(plugin.path).parent, len(self._plugin_folders)
        folder = self.folder / (f"{PLUGINS}-{count + 1}" if count else PLUGINS)
        folder = self._plugin_folders.setdefault(origin, folder)
        files = []
        for source in plugin.sources:
            if source.is_compiled:
                raise InputError(f"{source.path} is compiled, and a bundle holds only text. Install it as a library.")
            _refuse_own_folders(source.path, source.text.decode(errors="replace"))
            place = folder.joinpath(*source.module.split("."))
            files.append(place / "__init__.py" if source.is_package else place.with_name(f"{place.name}.py"))
            if not source.is_namespace:
                self._write(files[-1], source.text)
        if plugin.accepted:
            accepted.add(files[0].parent, without_paths(list(plugin.accepted)))
        return files[0].parent if plugin.sources[0].is_package else files[0]

    def _write(self, path: Path, content: bytes) -> Path:
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"two files would both be {path.relative_to(self.folder)} in the bundle. Rename one.")
        with replacing(path) as partial:
            partial.write_bytes(content)
        return path


def _refuse_own_folders(name: str, code: str) -> None:
    """Code cannot be rewritten as a sweep is, since run ids hold it."""
    folders = [re.escape(str(each)) for each in (Path.home(), Path.cwd()) if each.name]
    own = re.compile("|".join([r"(?<![\w.])/(?:home|Users)/\w", *(rf"(?<![\w.]){each}(?![\w.-])" for each in folders)]))
    for number, line in enumerate(code.splitlines(), start=1):
        if own.search(line):
            raise InputError(
                f"{name}, line {number}, names a home folder or the working folder, which a bundle must not. Take the "
                "path out. Unless it is in a comment, `sdgbench accept` then keeps the plugin's runs."
            )
