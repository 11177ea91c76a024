"""A run as a value, and its identity."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

from sdgbench.orchestrator.history import BARE_RECIPE_PARAMETERS

# A plugin's setting of such a name is listed under its qualified key.
_RESERVED = {"id", "state", *BARE_RECIPE_PARAMETERS}
_as_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True)
class Part:
    """A benchmark, recipe, backbone, method or perturbation, with every setting that has an effect."""

    name: str
    revision: int
    settings: dict[str, Any] = field(default_factory=dict)
    unhashed: tuple[str, ...] = ()  # settings that were added later, and hold the value that older runs had
    outside: dict[str, Any] = field(default_factory=dict)  # settings that cannot change training, such as a path
    data: str = ""  # a digest of what a user's dataset decides besides its images, such as the classes

    @property
    def hashed(self) -> dict[str, Any]:
        """The same for a spec that was stored before the part gained a setting."""
        if not self.unhashed:
            return self.settings
        return {name: value for name, value in self.settings.items() if name not in self.unhashed}

    @cached_property
    def as_json(self) -> str:
        """Of its settings. The runs of a row share their parts, so this is a cheap key."""
        return _as_json(self.settings | self.outside)

    def identity(self) -> list[object]:
        identity: list[object] = [self.name, self.revision, self.hashed]
        return [*identity, self.data] if self.data else identity


@dataclass(frozen=True)
class RunSpec:
    """Everything that can change training. The device, the scale's name and the evaluations are not here."""

    benchmark: Part
    recipe: Part
    backbone: Part
    method: Part
    features: tuple[Part, ...]
    source: str  # several have + between them
    seed: int
    fine_tuning: Part | None = None  # of the run that the other fields describe
    checkpoint: Part | None = None  # a model that was trained elsewhere, which the other fields only build and test
    several: tuple[str, ...] = ()  # the sources, sorted, if there is more than one
    protocol: str = ""  # the benchmark's setting, unless it is `own` or a plugin means something else by it

    @cached_property
    def id(self) -> str:
        if self.fine_tuning and self.parent:
            return digest([self.parent.id, self.fine_tuning.identity()])
        if self.checkpoint:
            parts = (self.benchmark, self.backbone, self.method, *self.features, self.checkpoint)
            tested = [part.identity() for part in parts]
            return digest([tested, self.recipe.settings["image_size"], self.several or self.source, self.seed])
        return _hashed(f"[{self._identities},{_as_json(self.several or self.source)},{self.seed}]")

    @cached_property
    def _identities(self) -> str:
        parts = (self.benchmark, self.recipe, self.backbone, self.method, *self.features)
        return _as_json([part.identity() for part in parts])

    @property
    def cost_key(self) -> tuple[object, ...]:
        """The same for runs with as many steps of the same kind, such as a row's seeds."""
        sources = len(self.sources) if self.recipe.settings.get("steps") else self.sources
        return self._identities, sources, self.fine_tuning and self.fine_tuning.as_json

    @property
    def sources(self) -> tuple[str, ...]:
        return self.several or (self.source,)

    def on(self, sources: tuple[str, ...], seed: int) -> "RunSpec":
        """A search makes tens of thousands. `replace` is slow, and would forget most of the work of an id."""
        moved, several = object.__new__(RunSpec), sources if len(sources) > 1 else ()
        kept = zip(_KEPT, attrgetter(*_KEPT)(self), strict=True)
        vars(moved).update(kept, source="+".join(sources), several=several, seed=seed)
        return moved

    @property
    def batch_size(self) -> int:
        """Of all sources together, before it is rounded to equal shares."""
        recipe = self.recipe.settings
        return int(recipe["batch_size"] * (len(self.sources) if recipe.get("batch_per_source") else 1))

    @cached_property
    def parent(self) -> "RunSpec | None":
        """The run whose weights this one starts from."""
        return replace(self, fine_tuning=None) if self.fine_tuning else None

    @property
    def named_parts(self) -> list[tuple[str, Part]]:
        """Those that a sweep chooses by name, each with its role."""
        roles = [("benchmark", self.benchmark), ("backbone", self.backbone), ("method", self.method)]
        return roles + [("feature", part) for part in self.features]

    def with_parts(self, change: Callable[[str, Part], Part]) -> "RunSpec":
        """With each of `named_parts` as `change` returns it."""
        benchmark, backbone, method, *features = (change(role, part) for role, part in self.named_parts)
        return replace(self, benchmark=benchmark, backbone=backbone, method=method, features=tuple(features))

    @property
    def revisions(self) -> dict[tuple[str, str], int]:
        """Of each part's code, by its role and name."""
        parts = [*self.named_parts, ("recipe", self.recipe), ("fine_tuning", self.fine_tuning)]
        return {(role, part.name): part.revision for role, part in parts if part}

    def later_revisions(self) -> str:
        """Tells runs with the same settings and other code apart."""
        return ", ".join(f"{name} {revision}" for (_, name), revision in self.revisions.items() if revision != 1)

    @cached_property
    def dataset(self) -> str:
        """The benchmark's name, with the label that tells users' datasets apart. A protocol has sets of its own."""
        name = f"{self.benchmark.name}@{self.protocol}" if self.protocol else self.benchmark.name
        label = self.benchmark.settings.get("label")
        return f"{name}:{label}" if label else name

    def parameters(self) -> dict[str, Any]:
        """The spec as flat, scalar settings, named as in sweep files."""
        flat: dict[str, Any] = {
            "benchmark": self.benchmark.name,
            "source": self.source,
            "seed": self.seed,
            "method": self.method.name,
            "backbone": self.backbone.name,
        }
        if self.checkpoint:
            told = {f"checkpoint.{name}": as_text(value) for name, value in self.checkpoint.settings.items()}
            told = {name: value for name, value in told.items() if value}
            return flat | told | {"method": "checkpoint", "image_size": self.recipe.settings["image_size"]}
        if self.features:
            flat["feature"] = [part.name for part in self.features]
        tuning = [("fine-tuning", self.fine_tuning)] if self.fine_tuning else []
        parts = [("benchmark", self.benchmark), ("recipe", self.recipe), ("backbone", self.backbone)]
        settings = [
            (role, part.name, name, value)
            for role, part in [*parts, ("method", self.method), *tuning]
            for name, value in part.settings.items()
        ]
        taken = _RESERVED | ({"parent", *self.fine_tuning.settings} if self.fine_tuning else set())
        for role, owner, name, value in settings:
            if role in ("recipe", "fine-tuning"):
                is_bare = role == "fine-tuning" or name in BARE_RECIPE_PARAMETERS
            else:
                is_bare = name not in flat and name not in taken
            flat[name if is_bare else f"{owner}.{name}"] = value
        for part in self.features:
            for name, value in part.settings.items():
                flat[name if name == "split" and name not in flat else f"{part.name}.{name}"] = value
        if self.parent:
            flat["parent"] = self.parent.id
        return {name: as_text(value) if isinstance(value, list) else value for name, value in flat.items()}


_KEPT = (*RunSpec.__dataclass_fields__, "_identities")  # by `on`


def digest(value: object) -> str:
    return _hashed(_as_json(value))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def as_text(value: object) -> str:
    """A setting's value as one would type it."""
    if isinstance(value, list):
        return "+".join(map(as_text, value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
