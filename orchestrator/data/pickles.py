"""Loading pickles of arrays without letting them run code."""

import pickle
from pathlib import Path
from typing import Any

_ARRAY_BUILDERS = {
    ("_codecs", "encode"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _ArraysOnly(pickle.Unpickler):
    """A pickle can name any function to be called. Only those that build arrays are let through."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in _ARRAY_BUILDERS:
            raise pickle.UnpicklingError(f"it would call {module}.{name}, and only arrays are loaded")
        return super().find_class(module, name)


def load_arrays(path: Path) -> Any:
    """What a pickle of Python 2 or 3 holds, with a dictionary's keys as text. A damaged one can raise anything."""
    with path.open("rb") as file:
        loaded = _ArraysOnly(file, encoding="latin1").load()
    if isinstance(loaded, dict):
        return {key.decode() if isinstance(key, bytes) else key: value for key, value in loaded.items()}
    return loaded
