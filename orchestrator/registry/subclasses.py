"""What a user's method takes over from the shipped one that it builds on, when it is planned.

A shipped method's `simplify` and `presets` describe that method's code and constructor. A subclass's may differ.
"""

from collections.abc import Mapping
from typing import Any

from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.registry import released
from sdgbench.orchestrator.registry.settings import REQUIRED, declared, definer, is_shipped, shipped_base


def simplified(method: type[Method], settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The method's name and settings in the run's id."""
    if is_shipped(method):
        return method.simplify(settings)
    if not is_shipped(definer(method, "simplify")):
        return _by_its_own_rule(method, settings)
    if not is_shipped(definer(method, "__init__")):
        return method.name, _with_every_value(method, settings)
    name, simple = method.simplify(settings)
    # Its code would never run under another method's name.
    return method.name, simple if name == method.name else settings


def presets(method: type[Method], place: str) -> Mapping[str, object]:
    """Its defaults for a benchmark or a scale. Those that it inherits apply to the settings that it took over."""
    stated = method.presets.get(place, {})
    if is_shipped(definer(method, "__init__")) or not is_shipped(definer(method, "presets")):
        return stated
    later = _later_settings(method)
    return {name: value for name, value in stated.items() if name in declared(method) and name not in later}


def _by_its_own_rule(method: type[Method], settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Its `simplify` may call the shipped one, whose conclusions about other code do not count."""
    name, simple = method.simplify(settings)
    if name != method.name:
        inherited = _inherited(method, settings)
        return (method.name, settings) if inherited and inherited[0] == name else (name, simple)
    if is_shipped(definer(method, "__init__")):
        return name, simple
    return name, {key: settings[key] for key in _later_settings(method) if key in settings} | simple


def _with_every_value(method: type[Method], settings: dict[str, Any]) -> dict[str, Any]:
    """No setting of a user's constructor is known to be idle, so each value reaches it.

    The first release did simplify such a run. To keep its id, a setting that was left out still is, at its default.
    """
    first = _inherited(method, settings)
    if first is None or first[0] != method.name:
        return settings
    dropped = {name: declared(method)[name] for name in settings if name not in first[1]}
    defaults = {name: each.parsed_default for name, each in dropped.items() if each.default is not REQUIRED}
    _, simple = _inherited(method, settings | defaults) or first
    return {
        name: simple[name] if name in simple and name not in dropped else value
        for name, value in settings.items()
        if name not in defaults or value != defaults[name]
    }


def _inherited(method: type[Method], settings: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """What the shipped `simplify` makes of the settings that it knew in the first release. None if they do not fit."""
    rule = next(vars(cls)["simplify"] for cls in method.__mro__ if is_shipped(cls) and "simplify" in vars(cls))
    later = {} if is_shipped(definer(method, "__init__")) else _later_settings(method)
    try:
        name, simple = rule.__func__(method, settings | later)
    except (KeyError, TypeError, ValueError):
        return None
    known = {key: value for key, value in simple.items() if key not in later}
    return name, known | {key: settings[key] for key in later if key in settings}


def _later_settings(method: type[Method]) -> dict[str, Any]:
    """The defaults of those that its shipped base gained. In a user's constructor, such a name is the user's."""
    base = shipped_base(method)
    if base is None:
        return {}
    return {name: each.default for name, each in declared(base).items() if released.is_added("method", base.name, name)}
