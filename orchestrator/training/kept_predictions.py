"""Which of a run's predictions are stored: those of each readout's last step, and of its best step on validation."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdgbench.orchestrator.evaluation.prediction_files import at_step
from sdgbench.orchestrator.evaluation.scores import Evaluation, ReadoutSpec, in_readout
from sdgbench.orchestrator.training.scorer import Scorer


class KeptPredictions:
    """Every evaluated step would take too much room. A report checks the step, and takes no other in its place."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._last: dict[str, bytes] = {}
        self._best: dict[str, tuple[float, dict[str, bytes]]] = {}  # by the key of the validation score

    def take(
        self, readout: ReadoutSpec, evaluations: Sequence[Evaluation], scores: Mapping[str, float], is_last: bool
    ) -> None:
        """Just after the scorer gave these `scores`, whose keys name no readout."""
        # As `source-val` chooses. DomainBed takes the earliest of equal steps, and may pass over the last.
        is_domainbed, improved = bool(self._scorer.spec.protocol), {}
        for each in evaluations:
            if each.is_of_sources and each.has_curve and each.key in scores:
                key, score = in_readout(readout.key, each.key), round(scores[each.key], 9)
                best = self._best[key][0] if key in self._best else -1
                if score > best or (score == best and not is_domainbed):
                    improved[key] = score
        if not (evaluations and (improved or is_last)):
            return
        files = {in_readout(readout.key, name): file for name, file in self._scorer.prediction_files().items()}
        if is_last:
            self._last |= files
            self._best = {key: kept for key, kept in self._best.items() if is_domainbed or key not in improved}
        else:
            earlier = {at_step(name, self._scorer.step): file for name, file in files.items() if file}
            self._best |= {key: (score, earlier) for key, score in improved.items()}

    def files(self) -> dict[str, bytes]:
        return self._last | {name: file for _, files in self._best.values() for name, file in files.items()}

    def state_dict(self) -> dict[str, Any]:
        # Torch refuses to load an empty `bytes`.
        return {"last": {name: file or None for name, file in self._last.items()}, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._last, self._best = {name: file or b"" for name, file in state["last"].items()}, state["best"]
