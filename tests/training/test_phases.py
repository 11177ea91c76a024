"""Phases, and the steps at which a run is scored."""

import math
from dataclasses import replace

import pytest
from torch import nn

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import ResourceRequest
from sdgbench.orchestrator.launch.driver import launch
from sdgbench.orchestrator.launch.pending import missing_jobs
from sdgbench.orchestrator.methods.base import Setup, resolved_phases
from sdgbench.orchestrator.methods.erm import ERM
from sdgbench.orchestrator.methods.pden import PDEN
from sdgbench.orchestrator.methods.phases import Phase, schedule_lengths, stage_ends
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.registry.catalog import METHODS
from sdgbench.orchestrator.tracking.mlflow.reader import read_curves
from sdgbench.orchestrator.training.events import Finished, Progress, Restarted, Resumed, Saved
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train

SCORE = "accuracy_64/colour"


@pytest.fixture
def worker(cache):
    return WorkerConfig(None, Cache(cache))


def plan(**settings):
    sweep = {"benchmark": "demo", "method": "erm", "steps": 4, "batch_size": 8, "eval_images": 64, "keep_weights": True}
    return make_plan(sweep | settings)


def steps(worker, **settings):
    return [event for event in train(plan(**settings).runs[0], worker) if isinstance(event, Progress | Finished)]


def cosine(length):
    return [0.05 * (1 + math.cos(math.pi * step / length)) / 2 for step in range(length)]


PDEN_SETTINGS = {"method": "pden", "generators": 2, "stage_length": 0.75}


@pytest.mark.parametrize(("span", "rates"), [("run", cosine(10)), ("separate", cosine(4) + cosine(6))])
def test_pdens_schedule_spans_the_run_or_each_part(worker, span, rates):
    events = steps(worker, **PDEN_SETTINGS, schedule_span=span)
    assert [event.metrics["learning_rate"] for event in events] == pytest.approx(rates)


def test_pdens_pre_training_is_erms_run_only_with_a_schedule_of_its_own(worker):
    def losses(**settings):
        return [event.metrics["loss/total"] for event in steps(worker, **settings)[:4]]

    assert losses(**PDEN_SETTINGS, schedule_span="separate") == losses() != losses(**PDEN_SETTINGS)


def test_progress_weighs_steps_by_their_cost(worker):
    # Four plain steps, and six that take six passes each.
    assert [event.done for event in steps(worker, **PDEN_SETTINGS)[3:5]] == [4 / 40, 10 / 40]


def test_the_step_in_which_m_ada_makes_a_domain_counts_for_its_ascents(worker):
    small = {"domain_images": 4, "autoencoder_epochs": 1, "inner_steps": 40}
    events = steps(worker, method="m-ada", steps=8, phases=2, interval=0.25, **small)
    # The domains cost as much as four steps and as two, on top of the run's eight.
    assert [event.done * 14 for event in events[:-1]] == pytest.approx([1, 2, 7, 8, 11, 12, 13])


@pytest.mark.parametrize("length", [1, 2, 3, 7, 100])
def test_m_ada_keeps_the_recipes_length_however_its_phases_crowd(length):
    phases = METHODS["m-ada"].training_phases({"phases": 3, "interval": 0.3, "inner_steps": 25}, length)
    assert min(phase.steps for phase in phases) > 0
    assert sum(phase.steps for phase in phases) == length


class Staged(ERM):
    name = "staged"

    @classmethod
    def training_phases(cls, settings, recipe_steps):
        return [Phase("first", 2, is_stage=True), Phase("second", recipe_steps - 1, is_stage=True)]


def test_a_methods_phases_give_its_length_and_its_stages(worker, monkeypatch):
    monkeypatch.setitem(METHODS.classes, "staged", Staged)
    last = steps(worker, method="staged", stage=1, schedule="constant")[-1]
    assert last.step == 5
    assert last.metrics[f"stage_1/{SCORE}"] == steps(worker, steps=2, schedule="constant")[-1].metrics[SCORE]


def test_pdens_stages_follow_its_pre_training():
    phases = resolved_phases(PDEN, {"generators": 3, "stage_length": 0.1, "schedule_span": "separate"}, 100)
    assert (schedule_lengths(phases), stage_ends(phases)) == ([100, 30], [110, 120, 130])


@pytest.mark.parametrize("name", ["total_steps", "stage_count", "stage_ends"])
def test_a_length_that_would_be_ignored_is_refused_even_from_a_mixin(name):
    mixin = type("Mixin", (), {name: classmethod(lambda *_: 2)})
    with pytest.raises(InputError, match=f"Mine defines {name}, .* `training_phases`"):
        type("Mine", (mixin, ERM), {})


def test_stage_ends_that_a_constructor_sets_are_refused():
    method = ERM(Setup(nn.Identity(), nn.Identity(), flip=False))
    with pytest.raises(InputError, match=r"defines stage_ends, .* `training_phases`"):
        method.stage_ends = [2, 4]


@pytest.mark.parametrize("own", [("warm", "main"), classmethod(lambda *_: ["warm"]), classmethod(lambda *_: [])])
def test_what_gives_no_phases_is_refused(own):
    with pytest.raises(InputError, match="that returns Phases"):
        resolved_phases(type("Mine", (PDEN,), {"training_phases": own}), {}, 100)


def test_phases_from_what_is_no_class_method_are_refused():
    class Mistaken(ERM):
        def training_phases(self, settings, recipe_steps):
            return [Phase("all", 2 * recipe_steps)]

    with pytest.raises(InputError, match="must be a class method"):
        resolved_phases(Mistaken, {}, 4)


def stopped_after(step, run, worker, file):
    next(e for e in train(run, replace(worker, checkpoint_seconds=0), checkpoint_file=file) if e == Saved(step))
    return file


@pytest.mark.parametrize(("first", "outcome"), [(4, Resumed), (1, Restarted)])
def test_a_checkpoint_that_is_past_a_stated_evaluation_is_not_used(worker, tmp_path, first, outcome):
    file = stopped_after(3, plan(evaluations=first).runs[0], worker, tmp_path / "checkpoint")
    assert isinstance(list(train(plan(evaluations=2).runs[0], worker, checkpoint_file=file))[1], outcome)


def test_stating_more_evaluations_adds_the_missing_steps_to_a_stored_run(store, worker):
    def launched(**settings):
        outcome = launch(plan(steps=6, **settings), store, worker, ResourceRequest(executor="local", cpus_per_trial=1))
        assert not outcome.unfinished
        (curves,) = read_curves(store, outcome.records.values(), {SCORE}).values()
        return outcome.records, curves[SCORE]

    records, first = launched(evaluations=2)
    assert first.keys() == {3, 6}
    # The scale's own five evaluations are nobody's request.
    assert not missing_jobs(plan(steps=6), records, store)
    assert not missing_jobs(plan(steps=6, evaluations=2), records, store)
    _, second = launched(evaluations=3)
    every = {event.step: event.metrics[SCORE] for event in steps(worker, steps=6, evaluations=6)}
    assert second == {step: every[step] for step in (2, 3, 4, 6)}
