"""What one `--only` says. It imports no part, since `status` takes the option too."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Self

from sdgbench.orchestrator.errors import InputError, choose, fold, located

Facts = Mapping[str, Collection[str]]  # the values that a run answers to, by key


class Condition(NamedTuple):
    key: str
    is_negated: bool
    text: str

    @classmethod
    def parse(cls, option: str) -> Self:
        start, _, text = (part.strip() for part in option.partition("="))
        if not (key := start.removesuffix("!").strip()) or not text:
            raise InputError(f"--only takes KEY=VALUE or KEY!=VALUE, not {option!r}")
        return cls(key, start.endswith("!"), text)

    def values(self, present: list[str]) -> list[str]:
        """A row's name may itself hold a comma."""
        is_one = fold(self.text) in map(fold, present)
        return [self.text] if is_one else [item.strip() for item in self.text.split(",")]


def matching(only: Sequence[str], facts: Sequence[Facts], advice: str = "") -> list[bool]:
    """Of stored runs: whether each has, for every key, one of the values given for it, and none that is negated."""
    wanted: dict[tuple[str, bool], set[str]] = {}
    for option in only:
        condition = Condition.parse(option)
        with located(f"--only {option}"):
            key = choose("key", condition.key, (key for each in facts for key in each))
            present = sorted({value for each in facts for value in each.get(key, ())})
            for typed in condition.values(present):
                same = [value for value in present if _is_same(value, typed)] or [choose(key, typed, present, advice)]
                wanted.setdefault((key, condition.is_negated), set()).update(same)
    return [
        all(values.isdisjoint(each.get(key, ())) == is_negated for (key, is_negated), values in wanted.items())
        for each in facts
    ]


def _is_same(one: str, other: str) -> bool:
    """A number however it is written, and several domains in any order."""
    try:
        return float(one) == float(other)
    except ValueError:
        return sorted(one.split("+")) == sorted(other.split("+"))
