"""`doctor`, and the quick checks of a launch. The cards are made up: a script plays nvidia-smi."""

import os
import shutil
import socket
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.launch import doctor, machine_checks
from sdgbench.orchestrator.tracking.files import locks
from sdgbench.orchestrator.training import cards
from tests.execution.conftest import project, ray_folder  # noqa: F401
from tests.execution.rig import machine, needs_namespaces, ray_node
from tests.support import LOCAL, SDGBENCH, sdgbench

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
ONE_STEP = ("demo", "--scale", "smoke", "--seeds", 1, "--only", "row=ERM", "--set", "steps=1")


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """On a machine where PyTorch, built for CUDA 13, finds no card."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")

    def answer(text, status=0):
        (folder / "nvidia-smi").write_text(f"#!/bin/sh\necho '{text}'\nexit {status}\n")
        (folder / "nvidia-smi").chmod(0o755)

    answer("No devices were found", 6)
    return answer


@pytest.fixture
def card(monkeypatch):
    def install(*capabilities, built=CUDA_13):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Tesla")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)

    return install


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr(doctor, "find_spec", lambda name: name != "ray")


@pytest.mark.parametrize(
    ("capability", "built", "cure"),
    [
        ((7, 0), CUDA_13, "CUDA 12.6"),  # V100
        ((6, 0), [*CUDA_13, "compute_120"], "CUDA 12.6"),  # P100
        ((7, 5), CUDA_13, None),  # T4
        ((8, 9), CUDA_13, None),  # L4, with the code for 8.6
        ((12, 0), ["sm_70", "sm_90"], "a newer CUDA"),
        ((12, 0), ["sm_70", "compute_90"], None),
        ((10, 3), ["sm_90", "sm_100a"], "a newer CUDA"),
    ],
)
def test_a_card_needs_kernels_for_its_capability(card, capability, built, cure):
    card(capability, built=built)
    assert [cure in problem.cure for problem in cards.card_problems()] == ([True] if cure else [])


def test_a_second_card_matters_only_where_it_would_be_used(card):
    card((9, 0), (6, 1))
    (problem,) = cards.card_problems()
    assert ("card 1" in problem.what, "CUDA_VISIBLE_DEVICES" in problem.cure) == (True, True)
    assert cards.card_problems(first_only=True) == []


def test_a_launch_refuses_a_card_without_kernels(command, card, tmp_path):
    card((7, 0))
    done = command("run", *ONE_STEP)
    assert (done.returncode, "compute capability 7.0" in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("answer", "cuda", "words"),
    [
        (["550.54.15, Default, NVIDIA A100"], "13.0", "needs 580. Update the driver, or install torch"),
        (["580.65.06, Default, NVIDIA A100"], None, "is built without CUDA"),
        (["Failed to initialize NVML: Driver/library version mismatch", 18], "13.0", "version mismatch"),
    ],
)
def test_no_launch_falls_back_to_the_cpu_beside_a_card(command, nvidia_smi, monkeypatch, tmp_path, answer, cuda, words):
    nvidia_smi(*answer)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    for line in (["run"], ["train", "--out", "out"], ["run", "--device", "cuda"]):
        done = command(*line, *ONE_STEP)
        assert (done.returncode, words in done.stderr, "--device cpu" in done.stderr) == (2, True, True), done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


def test_the_cpu_can_be_asked_for_and_a_finished_sweep_needs_no_card(command, nvidia_smi, monkeypatch):
    nvidia_smi("550.54.15, Default, NVIDIA A100")
    assert command("train", *ONE_STEP, "--out", "out", "--device", "cpu").returncode == 0
    assert command("train", *ONE_STEP, "--out", "out").returncode == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert cards.card_problems() == []


@pytest.mark.parametrize("answer", [("No devices were found", 6), ("NVIDIA-SMI has failed", 9)])
def test_the_program_alone_is_no_card(nvidia_smi, answer):
    nvidia_smi(*answer)
    assert cards.card_problems() == []


def test_doctor_names_each_problem_with_its_cure(command, nvidia_smi, without_ray, monkeypatch, tmp_path):
    nvidia_smi("550.54.15, Exclusive_Process, NVIDIA A100")
    (tmp_path / "file").touch()
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=5_000_000))
    monkeypatch.setattr(machine_checks.pretrained, "cached", lambda name, file: None)
    done = command("doctor", "--cache", "file/cache")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    for start, cure in [
        ("problem cards: There is a card, the NVIDIA A100, but its driver is 550.54.15", "Update the driver"),
        ("note driver: A card is in exclusive-process mode", "nvidia-smi -c DEFAULT"),
        (f"problem cache: Cannot write to {tmp_path / 'file'}", "--cache"),
        (f"note store: {tmp_path / 'sdgbench-store'} has only 5.0 MB free", "make room"),
        ("note weights: microsoft/resnet-18", "~/.cache/huggingface"),
        ("note Ray: It is not installed", "sdgbench train"),
    ]:
        assert [cure in lines[n + 1] for n, line in enumerate(lines) if line.startswith(start)] == [True], done.stdout
    assert (done.returncode, lines[-1]) == (1, "2 problems would stop a launch.")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bin", "file"]


def test_doctor_tries_each_card_that_has_kernels(nvidia_smi, card, monkeypatch):
    card((7, 0), (7, 5), (9, 0))
    monkeypatch.setattr(torch.cuda, "device", lambda index: nullcontext())
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (15 * 10**9, 16 * 10**9))
    monkeypatch.setattr(machine_checks, "try_layers", mock.Mock(side_effect=[None, RuntimeError("busy\nmore")]))
    monkeypatch.setattr(machine_checks, "try_compiling", lambda device: machine_checks.Finding("note", "compiling", ""))
    findings = list(machine_checks.card_findings())
    assert [(each.verdict, each.subject) for each in findings] == [
        ("problem", "cards"),
        ("ok", "card 1"),
        ("note", "card 1"),
        ("problem", "card 2"),
        ("note", "compiling"),
    ]
    assert findings[1].text == "The Tesla trains in float32, with 15.0 GB of 16.0 GB free."
    assert findings[3].text.endswith(": busy")


@pytest.mark.parametrize("bf16", [False, True])
def test_the_trial_of_a_card_passes_on_a_cpu_and_notices_a_wrong_result(monkeypatch, bf16):
    machine_checks.try_layers("cpu", bf16)
    monkeypatch.setattr(machine_checks.functional, "conv2d", lambda images, kernel: torch.conv2d(images, 0 * kernel))
    with pytest.raises(RuntimeError, match="wrong result"):
        machine_checks.try_layers("cpu", bf16)


@pytest.mark.parametrize(
    ("options", "found"),
    [("rw,localflock", "localflock"), ("rw,nolock,local_lock=all", "nolock"), ("rw,flock,local_lock=none", None)],
)
def test_where_locks_are_local_another_machines_launch_is_taken_at_its_word(
    command, store, tmp_path, monkeypatch, options, found
):
    (mounts := tmp_path / "mounts").write_text(
        f"a / ext4 rw 0 0\nb {tmp_path} lustre {options} 0 0\nc {tmp_path}/a\\040b nfs rw,nolock 0 0\n"
    )
    monkeypatch.setattr(locks, "_MOUNTS", mounts)
    assert (locks.node_local_option(store.folder), locks.node_local_option(tmp_path / "a b/c")) == (found, "nolock")
    (store.folder / "driver.txt").write_text("process 1 on elsewhere")
    assert store.has_driver() == bool(found)
    if found:
        done = command("run", *ONE_STEP, *LOCAL, "--store", store.folder)
        assert (done.returncode, "may be in use by process 1 on elsewhere" in done.stderr) == (2, True)
        with pytest.raises(InputError, match=found), store.write_lock():
            pass
        (store.folder / "driver.txt").write_text(f"process 1 on {socket.gethostname()}")  # killed, or its lock shows
    with store.write_lock():
        assert str(os.getpid()) in (store.folder / "driver.txt").read_text()


@pytest.mark.slow
def test_doctor_starts_ray(command, nvidia_smi):
    done = command("doctor", "demo")
    assert (done.returncode, "Ray: It started, ran a task" in done.stdout) == (0, True), done.stdout


@pytest.mark.slow
@needs_namespaces
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a node without a card")
def test_doctor_asks_each_node(project, ray_folder):  # noqa: F811
    with machine() as (_, prefix), ray_node(project, *prefix, SDGBENCH, "node", "--ip", "127.0.0.1", "--gpus", 1):
        line = ("doctor", "demo", "--address", "127.0.0.1:6379")
        said = sdgbench(*line, cwd=project.folder, env=project.env, prefix=prefix, status=1).stdout
    driver, node = said.split("\nNode ")
    assert ("Live nodes: 1" in driver, "ok       cache:" in node, "It declares a GPU" in node) == (True, True, True)
