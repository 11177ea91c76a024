"""Whatever was done to a project and its store, a cell that a report shows as current is that of a fresh store."""

import itertools
import os
import sys
from contextlib import chdir
from functools import cache
from typing import NamedTuple
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import sdgbench
from tests import miniature
from tests.support import in_process

# It learns to predict one class, and the classes differ in size. So each single edit changes the scores.
PLUGIN = """
from pathlib import Path

from history_helper import SHIFT
from sdgbench import Method

class Fixed(Method):
    name = "fixed"

    def __init__(self, setup, *, shift: int = 0):
        super().__init__(setup)
        self.label = shift + SHIFT + {plugin}

    def losses(self, batch):
        return {{"total": 0 * self.model(batch.images).sum() - 1000 * self.model.classifier.bias[self.label % 3]}}

class Reading(Fixed):
    name = "reading"

    def __init__(self, setup, *, notes: Path):
        super().__init__(setup, shift=int((notes / "shift.txt").read_text()))
"""
SWEEP = """
benchmark: {{name: folder, path: birds}}
source: day
scale: small
steps: 4
evaluations: 1
keep_weights: true
backbone: convnet
image_size: 16
batch_size: 4
seeds: 1
rows:
  Fixed: {{method: fixed, fixed.shift: {sweep}}}
  Reading: {{method: reading, notes: notes}}
"""
IMAGES = {"day": (4, 4, 4), "night": (1, 3, 6), "dusk": (5, 2, 1)}  # of each class
EDITED = ("plugin", "helper", "notes", "sweep")
HERE = {"store": "sdgbench-store", "executor": "local", "cpus_per_trial": 1, "device": "cpu"}


class State(NamedTuple):
    plugin: int = 0
    helper: int = 0
    notes: int = 0
    sweep: int = 0
    domains: int = 2


def write(folder, state):
    texts = {
        "fixed.py": PLUGIN.format(plugin=state.plugin),
        "lib/history_helper.py": f"SHIFT = {state.helper}",
        "notes/shift.txt": str(state.notes),
        "mine.yaml": SWEEP.format(sweep=state.sweep),
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for tall, (domain, counts) in enumerate(list(IMAGES.items())[: state.domains]):
        for label, count in enumerate(counts):
            for number in range(0 if (folder / "birds" / domain / f"c{label}").exists() else count):
                size = (16 + 8 * label + number, 16 + tall)  # so that no two are equal
                miniature.image(folder / "birds" / domain / f"c{label}" / f"{number}.png", size=size)


def inside(folder, call, *arguments, **options):
    with chdir(folder), mock.patch.object(sys, "path", [*sys.path, os.fspath(folder / "lib")]):
        return call(*arguments, **options)


def means(cells):
    shown = cells[(cells["state"] == "measured") & (cells["launch"] == "")]
    return {(row, column): mean for row, column, mean in shown[["row", "column", "mean"]].to_numpy()}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root, numbers = tmp_path_factory.mktemp("history"), itertools.count()

    @cache
    def fresh(state):
        write(folder := root / f"fresh-{next(numbers)}", state)
        return folder, means(inside(folder, sdgbench.run, "mine.yaml", plugins="fixed.py", **HERE).cells)

    class Project(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder, self.states = root / f"project-{next(numbers)}", [State()]
            self.trained = {State()}  # the states whose row Fixed the store holds
            write(self.folder, State())

        def become(self, state):
            self.states.append(state)
            write(self.folder, state)

        def shown(self):
            return inside(self.folder, sdgbench.report, "mine", store="sdgbench-store").cells

        def weights(self):
            return list(self.folder.glob("sdgbench-store/weights/*.safetensors"))

        @initialize()
        def start(self):
            self.run(1)

        @rule(seeds=st.integers(1, 2))
        def run(self, seeds, **options):
            result = inside(self.folder, sdgbench.run, "mine.yaml", plugins="fixed.py", seeds=seeds, **HERE, **options)
            assert set(result.cells["state"]) == {"measured"}
            assert means(self.shown()) == means(result.cells)
            self.trained.add(self.states[-1])

        @rule(what=st.sampled_from(EDITED))
        def edit(self, what):
            self.become(self.states[-1]._replace(**{what: 1 - getattr(self.states[-1], what)}))

        @precondition(lambda self: len(self.states) > 1)
        @rule()
        def revert(self):
            self.become(self.states[-2]._replace(domains=self.states[-1].domains))

        @precondition(lambda self: self.states[-1].domains == 2)
        @rule()
        def add_a_domain(self):
            self.become(self.states[-1]._replace(domains=3))

        @rule()
        def prune(self):
            in_process("prune", "--yes", cwd=self.folder, status=0)
            assert not self.weights()

        @precondition(lambda self: self.states[-1] in self.trained)
        @rule()
        def rerun(self):
            plan = inside(self.folder, sdgbench.plan, "mine.yaml", plugins="fixed.py", only={"row": "Fixed"})
            self.run(1, rerun=plan.runs[0].id)

        @rule(back=st.integers(1, 2))
        def merge(self, back):
            state = self.states[-back:][0]
            in_process("merge", fresh(state)[0] / "sdgbench-store", cwd=self.folder, status=0)
            if state.domains == 2:  # or else the store may keep its own training, which lacks the new domain's score
                self.trained.add(state)

        @rule()
        def move(self):
            self.folder = self.folder.rename(root / f"moved-{next(numbers)}")

        @invariant()
        def current_cells_are_those_of_a_fresh_store(self):
            cells, state = self.shown(), self.states[-1]
            assert set(cells["launch"]) == {""}
            found = means(cells)
            if found:
                assert found == pytest.approx({cell: fresh(state)[1][cell] for cell in found})
            assert state not in self.trained or ("Fixed", "day") in found

    return Project


@pytest.mark.slow
def test_each_kind_of_step(project):
    one = project()
    one.start()
    assert one.weights()  # or else `prune` would do nothing
    assert means(one.shown())["Fixed", "day"] == pytest.approx(10)
    steps = [step for what in EDITED for step in (("edit", what), ("revert",))]
    steps += [("move",), ("edit", "helper"), ("merge", 1), ("prune",), ("add_a_domain",), ("run", 2), ("rerun",)]
    for name, *arguments in steps:
        getattr(one, name)(*arguments)
        one.current_cells_are_those_of_a_fresh_store()
    assert means(one.shown())["Fixed", "day"] == pytest.approx((30 + 25) / 2)


@pytest.mark.slow
def test_random_steps(project):
    few = settings(max_examples=12, stateful_step_count=10, phases=[Phase.generate], suppress_health_check=HealthCheck)
    run_state_machine_as_test(seed(26)(project), settings=few)
