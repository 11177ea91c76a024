"""A run on the pretend GPU, with what each of its steps and evaluations asked of the card."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest import mock

from sdgbench.orchestrator.training import loop
from sdgbench.orchestrator.training.events import Finished
from sdgbench.orchestrator.training.observed_run import Models
from sdgbench.orchestrator.training.run_scores import RunScores
from sdgbench.orchestrator.training.scorer import Scorer
from sdgbench.orchestrator.training.trainer import Trainer
from tests.gpu.pretend import Card, pretend_gpu


@dataclass
class Asked:
    operators: Counter = field(default_factory=Counter)
    waits: Counter = field(default_factory=Counter)
    convolutions: set = field(default_factory=set)


@dataclass
class Counted:
    steps: list[Asked] = field(default_factory=list)  # all but those that report their losses, which must wait
    scoring: Asked = field(default_factory=Asked)
    sets: int = 0  # of images that were scored
    events: list = field(default_factory=list)


def counted(run, worker, sizes_only=False, checkpoint_file=None):
    found, current = Counted(), None
    real_step, real_observe, real_take, real_tested = Trainer.step, RunScores.observe, RunScores.take, Scorer.tested

    def adding(asked, function, *arguments, **named):
        card = Card.current
        outer = card.operators, card.waits, card.convolutions
        card.operators, card.waits, card.convolutions = asked.operators, asked.waits, asked.convolutions
        try:
            return function(*arguments, **named)
        finally:
            card.operators, card.waits, card.convolutions = outer

    def step(trainer, report=False):
        nonlocal current
        Card.current.catch_up()  # so the card is up to one step behind
        current = Asked()
        found.steps += [] if report else [current]
        return adding(current, real_step, trainer, report)

    def tested(*arguments, **named):
        sets, model = real_tested(*arguments, **named)
        found.sets += len(sets)
        return sets, model

    def left_out(function):
        return lambda *arguments: adding(Asked(), function, *arguments)

    replaced = [
        # An average or an adapter gets its own network, which is built on the CPU before a set is scored.
        (Models, "copy", left_out(Models.copy)),
        (RunScores, "_model", left_out(RunScores._model)),
        (Trainer, "step", step),
        (RunScores, "observe", lambda *arguments: adding(current, real_observe, *arguments)),
        (RunScores, "take", lambda *arguments: adding(found.scoring, real_take, *arguments)),
        (Scorer, "tested", tested),
        (loop, "_REPORTS", 1),
    ]
    with ExitStack() as stack, pretend_gpu(sizes_only):
        for each in replaced:
            stack.enter_context(mock.patch.object(*each))
        found.events = list(loop.train(run, worker, checkpoint_file=checkpoint_file))
    assert isinstance(found.events[-1], Finished), found.events[-1]
    return found
