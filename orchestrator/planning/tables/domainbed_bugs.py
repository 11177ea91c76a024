"""The mark of a row that repeats a bug behind DomainBed's published table. Only the sweeps `domainbed-*` state them."""

from sdgbench.orchestrator.layout.marks import Mark, repeats_bug
from sdgbench.orchestrator.methods.common.distributions import Choice
from sdgbench.orchestrator.planning.expand.block import Point

_NO_PENALTY = "applies_penalty", False, "The gradient penalty of DANN and CDANN has no effect"
# By method: the setting, the value that repeats the bug, and what happens then.
_BUGS = {
    "groupdro": ("divides_loss", True, "GroupDRO's loss is also divided by the number of sources"),
    "dann": _NO_PENALTY,
    "cdann": _NO_PENALTY,
    "mtl": ("noise_for_means", True, "MTL reads noise in place of a domain's mean features"),
    "arm": ("trains_context", False, "ARM's context network is never trained"),
}


def bug_marks(point: Point) -> list[Mark]:
    spec, search = point.resolved.spec, point.candidates.search if point.candidates else None
    if spec.method.name in _BUGS:
        setting, value, effect = _BUGS[spec.method.name]
        return [repeats_bug(effect)] if spec.method.settings.get(setting) is value else []
    if spec.method.name == "domain-mixup" and spec.protocol and search:
        for drawn in search.further:
            choices = drawn.distribution.values if isinstance(drawn.distribution, Choice) else ()
            if drawn.key.endswith("concentration") and list(map(str, choices)) == ["0.1"]:
                return [repeats_bug("Every random draw of Mixup's alpha is 0.1")]
    return []
