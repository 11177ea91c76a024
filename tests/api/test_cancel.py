"""`cancel`, called from a callback of the launch that it steers."""

import pytest

import sdgbench

SWEEP = {"name": "grid", "benchmark": "demo", "scale": "smoke", "steps": 1, "image_size": 8, "seeds": 2}
ERM, MINE = {"method": "erm"}, {"method": "sd", "grid": {"lr": [0.1, 0.2]}}
LESS = {"settings_from": {"row": "Mine"}, "penalty_weight": 0}
HERE = {"executor": "local", "cpus_per_trial": 1}


def steered(store, sweep, only, after):
    """Cancels once so many runs have ended. Returns the launch's result, and that of `cancel`."""
    ended, said = [], []

    class Steering(sdgbench.Callback):
        def on_end(self, run, state):
            ended.append(run)
            if len(ended) == after:
                said.append(sdgbench.cancel("grid", only=only, store=store.folder))

    with pytest.warns(RuntimeWarning, match="did not finish.*cancelled"):
        return sdgbench.run(sweep, store=store.folder, callbacks=Steering(), **HERE), *said


def test_only_may_name_a_row_a_seed_and_a_method_whose_runs_have_all_ended(store):
    sweep = SWEEP | {"rows": {"ERM": ERM, "Other": {"method": "sd"}}}
    sdgbench.run(sweep, store=store.folder, only="row=ERM", **HERE)
    result, said = steered(store, sweep, ["row!=ERM", "seed!=0", "method!=erm"], after=1)
    assert [run.name for run in result.unfinished] == list(said.runs.values()) == ["Other, plain, seed 1 (grid, demo)"]


def test_a_row_that_waits_for_a_winner_stays_cancelled_when_the_search_ends(store):
    sweep = SWEEP | {"seeds": 1, "rows": {"Mine": MINE, "Less": LESS, "More": LESS | {"penalty_weight": 1}}}
    result, said = steered(store, sweep, "row=Less", after=1)
    assert [run.name for run in result.unfinished] == list(said.runs.values()) == ["Less, plain, seed 0 (grid, demo)"]
    assert sorted(run.settings["penalty_weight"] for run in sdgbench.status(store=store.folder)) == [0.1, 0.1, 1]
    assert not sdgbench.run(sweep, store=store.folder, **HERE).unfinished
