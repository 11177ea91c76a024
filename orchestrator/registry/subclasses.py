"""How far a shipped method's `simplify` and `presets` apply to a user's subclass, whose code may differ."""

from collections.abc import Mapping
from typing import Any

from sdgbench.orchestrator.methods.base import Method
from sdgbench.orchestrator.registry.settings import REQUIRED, declared, definer, is_shipped


def simplified(method: type[Method], settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The method's name and settings in the run's id. A subclass becomes another method only by its own rule."""
    if is_shipped(method):
        return method.simplify(settings)
    inherited_name, kept = _by_shipped_rule(method, settings)
    if not is_shipped(definer(method, "simplify")):
        name, simple = method.simplify(settings)
        return (method.name, settings) if name == inherited_name != method.name else (name, simple)
    if inherited_name != method.name:
        return method.name, settings
    if is_shipped(definer(method, "__init__")):
        return method.name, kept
    # A user's constructor may use what the base ignores, so only a default can be left out.
    ignored = [declared(method)[name] for name in settings if name not in kept]
    defaults = {each.name: each.parsed_default for each in ignored if each.default is not REQUIRED}
    simple = settings | _by_shipped_rule(method, settings | defaults)[1]
    return method.name, {name: value for name, value in simple.items() if (name, value) not in defaults.items()}


def presets(method: type[Method], place: str) -> Mapping[str, object]:
    """Its defaults for a benchmark or a scale. Inherited ones apply only to the settings that it has."""
    stated = method.presets.get(place, {})
    if is_shipped(definer(method, "presets")) and not is_shipped(definer(method, "__init__")):
        return {name: value for name, value in stated.items() if name in declared(method)}
    return stated


def _by_shipped_rule(method: type[Method], settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    rule = next(vars(cls)["simplify"] for cls in method.__mro__ if is_shipped(cls) and "simplify" in vars(cls))
    try:
        result: tuple[str, dict[str, Any]] = rule.__func__(method, settings)
    except (KeyError, TypeError, ValueError):  # the subclass lacks a setting, or gives it another type
        return method.name, settings
    return result
