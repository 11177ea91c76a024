"""`make gpu-check` itself, on a few parts, with the CPU or the pretend GPU as its card."""

import pytest
import torch

from sdgbench.orchestrator.registry.catalog import BACKBONES, METHODS
from sdgbench.orchestrator.training import checkpoint
from tests.bare_machine import ROOT, bare_python
from tests.gpu import check

A_FEW_PARTS = """
import torch
from tests.gpu import check

check.main(["acvc", "speed", "--device", "cpu"])
if torch.version.cuda and not torch.cuda.is_available():
    from tests.gpu.pretend import pretend_gpu

    with pretend_gpu():
        check.run_checks([each for each in check.checks() if each[1] in ("pden", "convnet")], "cuda")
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


@pytest.mark.slow
def test_it_needs_no_ray_mlflow_data_or_weights(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    said = bare_python(tmp_path, "pytest")("-c", A_FEW_PARTS, cwd=ROOT).stdout
    assert ("1 passed, 1 skipped, 0 failed" in said, "made-up PACS" in said) == (True, True), said
    if torch.version.cuda and not torch.cuda.is_available():
        assert "2 passed, 0 skipped, 0 failed" in said, said
