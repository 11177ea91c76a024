"""What a component's docstrings say about it. No run id holds them.

A class's docstring is Markdown, and may end in an `Args:` section with a line `name: meaning` for each setting. The
first paragraph of its module's docstring names its paper.
"""

import inspect
import re
import sys

from sdgbench.orchestrator.registry.settings import declared, is_shipped

_ARGS = re.compile(r"^Args:\n", re.MULTILINE)


def description(component: type) -> str:
    """Its own docstring, without the settings."""
    return _ARGS.split(_docstring(component))[0].strip()


def paper(component: type) -> str:
    """Empty for a plugin, whose module may be about anything."""
    text = sys.modules[component.__module__].__doc__ if is_shipped(component) else None
    return " ".join((text or "").partition("\n\n")[0].split())


def meanings(component: type) -> dict[str, str]:
    """For each setting, what the nearest class that describes it says, or an empty text."""
    settings = declared(component)
    found = dict.fromkeys(settings, "")
    for base in reversed(component.__mro__):
        for name, meaning in _arguments(base).items():
            # A plugin's own setting may mean something else than a shipped one of the same name.
            if name in settings and (settings[name].is_shipped or not is_shipped(base)):
                found[name] = meaning
    return found


def _arguments(cls: type) -> dict[str, str]:
    section = "".join(_ARGS.split(_docstring(cls))[1:2])
    entries = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", section, re.MULTILINE)
    return {name.rstrip("_"): " ".join(meaning.split()) for name, meaning in entries}


def _docstring(cls: type) -> str:
    return inspect.cleandoc(cls.__doc__ or "")
