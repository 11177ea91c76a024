"""`make gpu-check` itself, on a few parts, with the CPU or the pretend GPU as its card."""

import pytest
import torch

from sdgbench.orchestrator.planning.catalog import BACKBONES, METHODS
from sdgbench.orchestrator.training import checkpoint
from tests.bare_machine import ROOT, bare_python
from tests.gpu import check

ON_THE_PRETEND_GPU = """
import sys
from tests.gpu import check
from tests.gpu.pretend import pretend_gpu

with pretend_gpu():
    sys.exit(len(check.run_checks([each for each in check.checks() if each[1] in sys.argv], "cuda")))
"""


def test_it_covers_every_method_and_backbone():
    names = {(kind, name) for kind, name, _ in check.checks()}
    assert names >= {("method", name) for name in METHODS.classes} | {("backbone", name) for name in BACKBONES.classes}


def test_a_checkpoint_that_does_not_load_fails_its_part_and_not_the_next(monkeypatch, capsys):
    def unusable(*arguments):
        raise checkpoint.UnusableCheckpointError("is damaged")

    monkeypatch.setattr(checkpoint, "restore", unusable)
    assert check.main(["erm", "convnet", "--device", "cpu"]) == 1
    said = capsys.readouterr().out
    assert ("FAILED  method erm" in said, "ok      backbone convnet" in said) == (True, True), said


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a card")
def test_it_does_not_pass_without_a_card(capsys):
    assert check.main(["erm"]) == 1
    assert "nothing was checked" in capsys.readouterr().out


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return bare_python(tmp_path_factory.mktemp("packages"), "pytest")


@pytest.mark.slow
def test_it_needs_no_ray_mlflow_data_or_weights(python, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    said = python("-m", "tests.gpu.check", "cperb", "acvc", "convnet", "speed", "--device", "cpu", cwd=ROOT).stdout
    assert ("3 passed, 1 skipped, 0 failed" in said, "made-up PACS" in said) == (True, True), said


@pytest.mark.slow
@pytest.mark.skipif(not torch.version.cuda or torch.cuda.is_available(), reason="needs a CUDA build of torch, no card")
def test_checkpoints_move_between_the_pretend_gpu_and_the_cpu(python):
    assert "3 passed, 0 skipped" in python("-c", ON_THE_PRETEND_GPU, "pden", "ada", "convnet", cwd=ROOT).stdout
