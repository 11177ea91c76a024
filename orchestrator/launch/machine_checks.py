"""What `doctor` tries on one machine, which may be a node of a cluster."""

import fcntl
import platform
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from rich.filesize import decimal
from torch.nn import functional

from sdgbench.models import weights as pretrained
from sdgbench.orchestrator.execution.resources import this_machine
from sdgbench.orchestrator.methods.common.compiling import Compiler
from sdgbench.orchestrator.support import defaults, disks
from sdgbench.orchestrator.support.files import absolute, nearest_existing
from sdgbench.orchestrator.support.wording import plural
from sdgbench.orchestrator.tracking.files.locks import node_local_option
from sdgbench.orchestrator.training import cards, readiness
from sdgbench.orchestrator.training.device import compile_obstacle

_LITTLE_ROOM = 10**9  # bytes: a cached set, or the weights and checkpoints of a few runs


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "problem"]  # with a note a launch works, and with a problem it does not
    subject: str
    text: str
    cure: str = ""


@dataclass(frozen=True)
class Needs:
    """What a launch would use on the machine."""

    cache: Path
    weights: dict[str, str]  # each hub name or file, with the file's name on the hub
    versions: dict[str, str] | None = None  # the driver's, on a node of a cluster


def machine_findings(needs: Needs) -> list[Finding]:
    return [
        *_software(needs.versions),
        *card_findings(),
        *cache_findings(needs.cache),
        *room("temporary files", Path(tempfile.gettempdir()), "Set TMPDIR to another folder."),
        *(_weights(name, hub_file) for name, hub_file in needs.weights.items()),
    ]


def _software(drivers: dict[str, str] | None) -> Iterator[Finding]:
    versions = readiness.versions()
    found = ", ".join(f"{name} {number}" for name, number in versions.items())
    cores = plural(this_machine().cpus, "core")
    yield Finding("ok", "software", f"Python {platform.python_version()}, {found}, on {cores}.")
    for difference in readiness.other_versions(versions, drivers or {}):
        yield Finding("problem", "software", f"{difference.capitalize()}.", "Install the same version on both.")


def card_findings() -> Iterator[Finding]:
    driver = cards.nvidia_driver()
    if driver.cards:
        yield Finding("ok", "driver", f"NVIDIA {driver.version}, with {', '.join(driver.cards)}.")
    if driver.is_exclusive:
        cure = "To let trials share it, an administrator runs `nvidia-smi -c DEFAULT`."
        yield Finding("note", "driver", "A card is in exclusive-process mode, and takes one trial at a time.", cure)
    problems = cards.card_problems()
    yield from (Finding("problem", "cards", problem.what, problem.cure) for problem in problems)
    if not torch.cuda.is_available():
        if not problems:
            cause = "CUDA_VISIBLE_DEVICES hides the cards" if cards.are_hidden() else "No card was found"
            yield Finding("note", "cards", f"{cause}, so runs train on the CPU.", "Prefer --scale small or medium.")
        return
    usable = [index for index in range(torch.cuda.device_count()) if not cards.missing_kernels(index)]
    tried = {index: list(_try_card(index)) for index in usable}
    yield from (finding for findings in tried.values() for finding in findings)
    if working := [index for index, findings in tried.items() if findings[0].verdict == "ok"]:
        with torch.cuda.device(working[0]):
            finding = try_compiling("cuda")
        yield finding


def _try_card(index: int) -> Iterator[Finding]:
    subject, name = f"card {index}", torch.cuda.get_device_name(index)
    try:
        with torch.cuda.device(index):
            bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
            try_layers("cuda", bf16)
            free, total = torch.cuda.mem_get_info()
    except RuntimeError as error:
        cure = "See in nvidia-smi whether another process holds it. If none does, reinstall torch and its libraries."
        yield Finding("problem", subject, f"The {name} fails a small convolution: {_first_line(error)}", cure)
        return
    precision = "bf16" if bf16 else "float32"
    yield Finding("ok", subject, f"The {name} trains in {precision}, with {decimal(free)} of {decimal(total)} free.")
    if not bf16:
        cure = "Only a newer card has it. Keep a table's runs on one kind of card."
        yield Finding("note", subject, "It has no bf16, so runs are slower and take more memory.", cure)


def try_layers(device: str, bf16: bool) -> None:
    """Forwards and backwards through cuDNN and cuBLAS, which load only when they are first used."""
    images, kernel = torch.ones(2, 3, 8, 8, device=device), torch.ones(4, 3, 3, 3, device=device, requires_grad=True)
    with torch.autocast(device, torch.bfloat16, enabled=bf16):
        maps = functional.conv2d(images, kernel).flatten(1)
        (maps @ maps.T).sum().backward()
    if kernel.grad is None or not kernel.grad.isfinite().all() or maps[0, 0].item() != 27:
        raise RuntimeError("it gives a wrong result")


def try_compiling(device: str) -> Finding:
    cure = "Install gcc and Python's headers (python3-dev). Triton comes with torch, and needs a recent card."
    if obstacle := compile_obstacle(device):
        return Finding("note", "compiling", f"It is not possible here, since {obstacle}. Long runs are slower.", cure)
    try:
        _compile_and_descend(device)
    except Exception as error:  # each stage of the compiler has errors of its own
        return Finding("note", "compiling", f"It fails, so long runs are slower: {_first_line(error)}", cure)
    return Finding("ok", "compiling", "torch.compile works.")


def _compile_and_descend(device: str) -> None:
    """Through the compiler that training uses, which relies on more of torch than `torch.compile` does."""
    compiler, values = Compiler(), torch.linspace(-1, 1, 64, device=device, requires_grad=True)
    compiler.call(_pointwise, values).sum().backward()
    if compiler.failure:
        raise RuntimeError(compiler.failure)
    torch.testing.assert_close(values.grad, 2.0 * (values > 0))


def _pointwise(values: torch.Tensor) -> torch.Tensor:
    return (2 * values).relu() + 1


def room(subject: str, folder: Path, elsewhere: str) -> Iterator[Finding]:
    """Whether the folder, or the place where it would be made, takes files and locks. Leaves nothing there."""
    nearest = nearest_existing(folder)
    try:
        with tempfile.NamedTemporaryFile(dir=nearest, prefix="sdgbench-", buffering=0) as file:
            file.write(b"?")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                text = f"The filesystem of {folder} has no locks: {error.strerror}."
                yield Finding("problem", subject, text, f"{elsewhere} Or have it mounted with locks (Lustre: flock).")
    except OSError as error:
        yield Finding("problem", subject, f"Cannot write to {nearest}: {error.strerror}.", elsewhere)
        return
    free = shutil.disk_usage(nearest).free
    if free < _LITTLE_ROOM:
        yield Finding("note", subject, f"{folder} has only {decimal(free)} free.", f"{elsewhere} Or make room.")
    else:
        yield Finding("ok", subject, f"{folder} has {decimal(free)} free.")


def cache_findings(folder: Path) -> Iterator[Finding]:
    if folder == absolute(defaults.cache_folder()) and not disks.can_write(folder):
        text = f"{folder} cannot be written to, so the cache will be a temporary folder."
        yield Finding("note", "cache", text, "Choose a lasting one with --cache.")
    else:
        yield from room("cache", folder, "Choose another --cache.")


def store_findings(folder: Path) -> Iterator[Finding]:
    yield from room("store", folder, "Choose another folder for the results.")
    if option := node_local_option(folder):
        yield Finding(
            "note",
            "store",
            f"{folder} is mounted with `{option}`, so its locks do not reach other machines.",
            "So launches on two machines cannot share it, unless it is mounted without that option.",
        )


def _weights(name: str, hub_file: str) -> Finding:
    if pretrained.is_file_name(name):
        if Path(name).is_file():
            return Finding("ok", "weights", f"{name} is there.")
        return Finding("problem", "weights", f"There is no file {name}.", "Copy it there, under the same path.")
    if pretrained.cached(name, hub_file):
        return Finding("ok", "weights", f"{name} is in Hugging Face's cache.")
    cure = "A launch downloads it. If the machine is offline, copy ~/.cache/huggingface there from one that has it."
    return Finding("note", "weights", f"{name} is not in Hugging Face's cache.", cure)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]
