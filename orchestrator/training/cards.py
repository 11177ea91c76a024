"""Whether PyTorch can use this machine's NVIDIA cards, and if not, why.

Nothing here runs a kernel: on a card in exclusive-process mode, that would lock the workers out.
"""

import os
import re
import subprocess
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch

# The oldest driver for each major version of CUDA, from NVIDIA's release notes.
_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}
_INSTALL = "(see https://pytorch.org/get-started/locally/)"
_OLDER_BUILD = f"torch and torchvision as built for CUDA 12.6 {_INSTALL}"


@dataclass(frozen=True)
class Problem:
    what: str
    cure: str

    def __str__(self) -> str:
        return f"{self.what} {self.cure}"


@dataclass(frozen=True)
class Driver:
    """What nvidia-smi says, whatever PyTorch finds."""

    version: str = ""
    cards: Sequence[str] = ()
    is_exclusive: bool = False  # some card takes one process at a time
    fault: str = ""


def nvidia_driver() -> Driver:
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_mode,name", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=60, check=False)
    except OSError:
        return Driver()
    except subprocess.TimeoutExpired:
        return Driver(fault="it gave no answer in a minute")
    # No card, or no driver loaded: a cluster's nodes without cards often have the program all the same.
    if done.returncode in (6, 9, 12):
        return Driver()
    rows = re.findall(r"^([\d.]+), (.+?), (.+)$", done.stdout, re.MULTILINE)
    if not rows:
        return Driver(fault=" ".join((done.stdout + done.stderr).split())[:200] if done.returncode else "")
    return Driver(rows[0][0], [name for _, _, name in rows], any("Exclusive" in mode for _, mode, _ in rows))


def are_hidden() -> bool:
    """By the user or by a scheduler, which is a way to ask for the CPU."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")


def card_problems(first_only: bool = False) -> list[Problem]:
    """None where all cards can be used, or there is no card."""
    with warnings.catch_warnings(action="ignore"):  # torch's own say the same, at length
        if not torch.cuda.is_available():
            driver = Driver() if are_hidden() else nvidia_driver()
            return [_why_unavailable(driver)] if driver.cards or driver.fault else []
        indices = range(1 if first_only else torch.cuda.device_count())
        return [problem for index in indices if (problem := missing_kernels(index))]


def missing_kernels(index: int) -> Problem | None:
    """Such a card passes `torch.cuda.is_available()`, and then fails in its first step."""
    built, capability = torch.cuda.get_arch_list(), torch.cuda.get_device_capability(index)
    if torch.version.cuda is None or not built or any(_runs_on(code, capability) for code in built):
        return None
    is_older = all(capability < _capability(code) for code in built)
    cure = f"Install {_OLDER_BUILD}" if is_older else f"Install torch and torchvision for a newer CUDA {_INSTALL}"
    hide = ", or leave this card out of CUDA_VISIBLE_DEVICES" if torch.cuda.device_count() > 1 else ""
    return Problem(
        f"torch {torch.__version__} has no kernels for card {index}, the {torch.cuda.get_device_name(index)} "
        f"(compute capability {capability[0]}.{capability[1]}). It has them for {', '.join(built)}.",
        f"{cure}{hide}.",
    )


def _capability(code: str) -> tuple[int, int]:
    return divmod(int(re.sub(r"\D", "", code)), 10)


def _runs_on(code: str, card: tuple[int, int]) -> bool:
    """Machine code, such as sm_80, runs on the later cards of its major version, and compute_80 on all later ones."""
    built = _capability(code)
    if code.endswith("a"):
        return card == built
    return card >= built and (code.startswith("compute_") or card[0] == built[0])


def _why_unavailable(driver: Driver) -> Problem:
    if driver.fault:
        return Problem(
            f"NVIDIA's driver is installed, and nvidia-smi fails: {driver.fault}.",
            "Mend the driver. After an update, it needs a restart of the machine.",
        )
    seen, cuda = f"There is a card, the {driver.cards[0]}", torch.version.cuda
    if cuda is None:
        return Problem(
            f"{seen}, and torch {torch.__version__} is built without CUDA.",
            f"Install torch and torchvision as built for CUDA {_INSTALL}.",
        )
    found, least = int(driver.version.partition(".")[0]), _LEAST_DRIVER.get(int(cuda.partition(".")[0]), 0)
    if found < least:
        return Problem(
            f"{seen}, but its driver is {driver.version}, and torch is built for CUDA {cuda}, which needs {least}.",
            f"Update the driver, or install {_OLDER_BUILD}." if found >= _LEAST_DRIVER[12] else "Update the driver.",
        )
    try:
        torch.cuda.init()
        reason = "it counts no device"
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return Problem(
        f"{seen}, and PyTorch cannot start CUDA: {reason}.",
        f"Check that CUDA_VISIBLE_DEVICES={chosen} names a card that nvidia-smi lists."
        if chosen
        else "Check that you may open /dev/nvidia*, and that a container was started with its cards.",
    )
