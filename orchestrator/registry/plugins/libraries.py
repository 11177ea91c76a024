"""Telling installed libraries, which every node has, from the user's own code, which travels and is in run ids."""

import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

_INSTALLED = {"site-packages", "dist-packages"}


def is_library(module: str) -> bool:
    """By its top package, which is not imported for this."""
    top = module.partition(".")[0]
    if top == "sdgbench":
        return True
    loaded = sys.modules.get(top)
    spec = getattr(loaded, "__spec__", None) if loaded else top and find_spec(top)
    if top == "__main__" or not spec:
        return False
    if spec.origin in ("built-in", "frozen"):
        return True
    places = [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())
    return any(_is_installed(Path(place)) for place in places)


def _is_installed(place: Path) -> bool:
    return bool(_INSTALLED & set(place.parts)) or place.is_relative_to(sysconfig.get_path("stdlib"))
