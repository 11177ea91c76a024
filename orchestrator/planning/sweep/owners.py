"""Which settings a key sets."""

from collections.abc import Sequence
from dataclasses import dataclass

from sdgbench.models.backbone import Backbone
from sdgbench.orchestrator.errors import fold
from sdgbench.orchestrator.registry.catalog import READOUT_ROLES, ROLES, setting_owners
from sdgbench.orchestrator.registry.class_caches import class_cache
from sdgbench.orchestrator.registry.settings import Kind, Setting, declared

SHARED_ROLES = ("recipe", "scoring", "fine-tuning")  # every run has these parts
RUN_KEYS = (*ROLES, "source", "seed")  # they say which run it is, and set no part's setting
READOUT_KEYS = {role.removeprefix("scoring."): role for role in READOUT_ROLES}  # the bare keys of those roles

Slot = tuple[str, str, str | None]


@dataclass(frozen=True, eq=False)
class Owner:
    """A setting of one part."""

    role: str
    part: str
    setting: Setting
    kind: Kind

    @property
    def key(self) -> str:
        return f"{self.part}.{self.setting.name}"

    @property
    def slot(self) -> Slot:
        """Two settings share one if stating either undoes the other, as `epochs` and `steps` do."""
        return self.role, self.part, None if self.kind == "length" else self.setting.name


def bind_keys() -> dict[str, list[Owner]]:
    """Every key, bare and as `part.setting` or `role.setting`, with the settings that it sets."""
    owners = [
        Owner(role, part.name, setting, setting.kind)
        for role, part in setting_owners()
        for setting in declared(part).values()
    ]
    others = [owner for owner in owners if owner.role not in READOUT_ROLES]
    taken = {fold(owner.key) for owner in others}  # as by a user's method that is called `ema`
    found: dict[str, list[Owner]] = {key: [] for key in RUN_KEYS}
    for owner in owners:
        name = owner.setting.name
        bare = [name] if _has_bare_key(owner) else []
        named = [] if owner.role in READOUT_ROLES and fold(owner.key) in taken else [owner.key]
        for key in dict.fromkeys([*bare, *named, f"{owner.role}.{name}"]):
            found.setdefault(key, []).append(owner)
    return found


def default_owners(owners: Sequence[Owner], backbone: type[Backbone]) -> list[Owner]:
    """Those of a bare key that a benchmark's default is meant for, in a run with this backbone."""
    for role in SHARED_ROLES:
        if shared := [owner for owner in owners if owner.role == role]:
            return shared
    # Even if this backbone takes none.
    if pretrained := [owner for owner in owners if owner.kind == "weights"]:
        return pretrained
    return [owner for owner in owners if (owner.role, owner.part) == ("backbone", backbone.name)] or list(owners)


@class_cache
def position_settings(method: type) -> list[Setting]:
    return [setting for setting in declared(method).values() if setting.kind == "position"]


def _has_bare_key(owner: Owner) -> bool:
    if owner.role in (*READOUT_ROLES, "checkpoint"):
        return False  # `lr` and `batch_size` mean the recipe's
    return owner.setting.name not in (*RUN_KEYS, *READOUT_KEYS)
