"""Users' listeners, on real runs of the demo."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import sdgbench
from tests.support import in_process

EXAMPLE = Path(__file__).parents[2] / "examples" / "tensorboard_callback.py"
ERM = ("demo", "--scale", "smoke", "--seeds", 1, "--only", "row=ERM")


class Listener(sdgbench.Callback):
    def __init__(self):
        self.states, self.metrics = [], {}

    def on_start(self, run):
        self.states.append("started")
        self.run = run

    def on_metrics(self, run, step, metrics):
        self.metrics |= metrics

    def on_end(self, run, state):
        self.states.append(state)


class Unruly(sdgbench.Callback):
    def on_start(self, run):
        raise SystemExit("no licence")

    def on_metrics(self, run, step, metrics):
        metrics.clear()
        torch.rand(1), np.random.rand(), random.random()
        torch.set_grad_enabled(False)
        raise OSError("the server is down")


def test_a_callback_hears_what_is_stored_and_can_change_none_of_it(own_method, sweep, here, tmp_path, capsys):
    draws = "import numpy, random, torch\nbatch.images.mul_(torch.rand(()) + numpy.random.rand() + random.random())"
    given = {"plugins": own_method(draws), "overrides": {"steps": 4, "evaluations": 4}}
    heard, plain = Listener(), Listener()
    sdgbench.run(sweep, **given, **here, callbacks=[Unruly(), heard])
    sdgbench.run(sweep, **given, **here | {"store": tmp_path / "other"}, callbacks=plain)

    (stored,) = sdgbench.load_runs(here["store"]).to_dict("records")
    assert heard.states == ["started", "finished"]
    assert (heard.run.id, heard.run.settings["steps"]) == (stored["id"], 4)
    results = [name for name in heard.metrics if name.startswith(("loss/", "accuracy"))]
    assert len(results) > 2
    assert [heard.metrics[name] for name in results] == [stored[name] for name in results]
    assert [heard.metrics[name] for name in results] == [plain.metrics[name] for name in results]
    said = capsys.readouterr().err
    assert (said.count("OSError: the server is down"), said.count("Unruly.on_start failed")) == (1, 1)


def test_each_attempt_that_starts_also_ends(own_method, sweep, here):
    failed, interrupted = Listener(), Listener()
    with pytest.warns(RuntimeWarning, match="did not finish"):
        sdgbench.run(sweep, plugins=own_method("raise ValueError"), **here, retries=1, callbacks=[failed])
    assert failed.states == ["started", "failed"] * 2
    with pytest.raises(KeyboardInterrupt):
        sdgbench.run(sweep, plugins=own_method("raise KeyboardInterrupt"), **here, callbacks=[interrupted])
    assert interrupted.states == ["started", "interrupted"]


@pytest.mark.parametrize("verb", ["train", pytest.param("run", marks=pytest.mark.slow)])
def test_tensorboard_reads_what_the_example_wrote(verb, tmp_path):
    into = ("--out", "results") if verb == "train" else ("--store", "store")
    in_process(verb, *ERM, *into, "--cpus-per-trial", 1, "--callback", EXAMPLE, cwd=tmp_path, status=0)
    if verb == "train":
        in_process("merge", "results", "--store", "store", cwd=tmp_path, status=0)
    (stored,) = sdgbench.load_runs(tmp_path / "store").to_dict("records")

    events = EventAccumulator(str(tmp_path / "tensorboard-logs" / stored["id"])).Reload()
    results = [name for name in stored if name.startswith(("loss/", "accuracy"))]
    assert len(results) > 2
    assert [events.Scalars(name)[-1].value for name in results] == pytest.approx([stored[name] for name in results])
    assert b"method: erm" in events.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (None, "there is no callback file"),
        ("import sdgbench", "defines no subclass"),
        ("\nimport no_such_library", "mine.py, line 2: ModuleNotFoundError"),
        ("import sdgbench\nclass Mine(sdgbench.Callback):\n def on_step(self): ...", "Mine has none of the methods"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_trained(code, message, tmp_path):
    if code:
        (tmp_path / "mine.py").write_text(code)
    assert message in in_process("train", *ERM, "--out", "out", "--callback", "mine.py", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "out").exists()
