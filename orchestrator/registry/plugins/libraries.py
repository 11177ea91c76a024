"""Telling installed libraries, which every node has, from the user's own code, which travels and is in run ids."""

import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}
_SHARED = ("sdgbench", "torch", "torchvision", "timm", "numpy")  # even from a checkout, since we import them too


def is_library(module: str) -> bool:
    """By its top package, which is not imported for this."""
    top = module.partition(".")[0]
    if top in _SHARED:
        return True
    loaded = sys.modules.get(top)
    spec = getattr(loaded, "__spec__", None) if loaded else top and find_spec(top)
    if top == "__main__" or not spec:
        return False
    if spec.origin in ("built-in", "frozen"):
        return True
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return any(_is_installed(Path(place)) for place in places)


def users_folders(top: str, further: Sequence[str]) -> Iterator[Path]:
    """Where a module that is no library may lie: on the import path, or where an editable install points."""
    folders = [Path(entry).absolute() for entry in dict.fromkeys([*sys.path, *further])]
    with suppress(ImportError, ValueError):
        if (spec := find_spec(top)) and spec.origin:
            folders.append(Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])
    ours = Path(__file__).resolve().parents[3]  # our `models` and its siblings are imported as sdgbench's
    folders = [folder for folder in folders if not (folder.resolve() == ours and (ours / "sdgbench" / top).is_dir())]
    return (folder for folder in folders if not _is_installed(folder) and not _pip_put(top, folder))


def _pip_put(top: str, folder: Path) -> bool:
    """As `pip install --target` does."""
    installed = (each for each in distributions(path=[str(folder)]) if each.read_text("RECORD"))
    return any(file.parts[0] in (top, f"{top}.py") for each in installed for file in each.files or ())


def _is_installed(place: Path) -> bool:
    return bool(_INSTALLED & set(place.parts)) or place.is_relative_to(sysconfig.get_path("stdlib"))
