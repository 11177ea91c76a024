"""Inputs and commands that several test files need."""

import io
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import psutil
import pytest
from mlflow import MlflowClient

from sdgbench.orchestrator.cli.app import main
from sdgbench.orchestrator.tracking.files.spool import SpooledEvent
from sdgbench.orchestrator.tracking.mlflow import recovery
from sdgbench.orchestrator.tracking.mlflow.address import Address
from sdgbench.orchestrator.tracking.mlflow.writer import Writer
from sdgbench.orchestrator.training.events import Finished, Started

SDGBENCH = str(Path(sys.executable).with_name("sdgbench"))
LOCAL = ("--executor", "local", "--cpus-per-trial", 1)
PAIR = str(Path(__file__).with_name("pair.yaml"))


def sdgbench(*arguments, cwd, status=0, prefix=(), env=None):
    """Runs the installed command, and checks its exit status."""
    line = [*prefix, SDGBENCH, *map(str, arguments)]
    done = subprocess.run(line, cwd=cwd, env=env, capture_output=True, text=True, timeout=1200, check=False)
    assert done.returncode == status, done.stderr
    return done


def in_process(*arguments, cwd, status=None):
    """Runs the command in this process, which spares the seconds that its imports take."""
    with (
        chdir(cwd),
        mock.patch.object(sys, "argv", ["sdgbench", *map(str, arguments)]),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as stop,
    ):
        main()
    assert status in (None, stop.value.code), err.getvalue()
    return subprocess.CompletedProcess(arguments, stop.value.code, out.getvalue(), err.getvalue())


def client(folder):
    return MlflowClient(Address.of_file(folder / "mlflow.db").private)


def mlflow_runs(folder, benchmark):
    mlflow = client(folder)
    return mlflow.search_runs([mlflow.get_experiment_by_name(benchmark).experiment_id])


def open_writer(store):
    return Writer(store, recovery.recover(store))


def record_launch(store, plan, outcome, precision="float32"):
    """Stores a launch without training. `outcome` gives a run's events, its last, or one score for all targets."""
    with store.write_lock():
        writer = open_writer(store)
        for run in plan.runs:
            told = outcome(run)
            if isinstance(told, int | float):
                told = Finished(10, {evaluation.key: told for evaluation in run.evaluations})
            for event in [Started({"precision": precision}), *(told if isinstance(told, list) else [told])]:
                writer.write(SpooledEvent.of(run, event))
        return store.save_layouts(plan.layouts)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)
    return value


@contextmanager
def running(*line, **options):
    """A process in the background. It ends with the block, and so does whatever it started."""
    process = psutil.Popen(list(map(str, line)), **{"stdout": subprocess.DEVNULL} | options)
    try:
        yield process
    finally:
        kill_with_children(process)


def started(*arguments, prefix=(), **options):
    return running(*prefix, SDGBENCH, *arguments, **options)


def kill_with_children(process):
    if process.poll() is None:
        for ours in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                ours.kill()
        process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def narrow_vit():
    """The backbone `vit` with all its blocks and a sixteenth of its width, where its size is not the subject."""
    import timm

    with mock.patch.object(timm, "create_model", partial(timm.create_model, embed_dim=48)):
        yield


def with_large_ones_slow(backbones):
    large = ("fcn", "osnet", "resnet50")
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in large)) for name in backbones]
