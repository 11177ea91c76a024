"""The device, its precision and memory layout, and a description of the machine."""

import math
import os
import platform
import re
import shutil
import sysconfig
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import torch
from torch import Tensor, nn

from sdgbench.orchestrator.data.joined import Decoded
from sdgbench.orchestrator.registry import plugins
from sdgbench.orchestrator.registry.catalog import BACKBONES, ROLES
from sdgbench.orchestrator.runs.cost import image_pixels
from sdgbench.orchestrator.spec import RunSpec
from sdgbench.orchestrator.support import host
from sdgbench.orchestrator.training.events import GPU_MEMORY
from sdgbench.orchestrator.training.heap import give_back_freed_memory
from sdgbench.perturbations.image.upload import upload

_CUDA_CONTEXT = 0.75 * 2**30  # what a process takes of a card besides its tensors
_IMAGES_SHARE = 0.15  # of a card, for the images of one trial
_LARGE_BATCH = 64 * 112**2  # pixels
_LARGE_UPLOAD = 2**20  # bytes
_HELD_SLICE = 2**25  # bytes, so that a whole set is never pinned
_version = cache(version)


@dataclass(frozen=True)
class Device:
    type: str
    bf16: bool
    memory_format: torch.memory_format
    room: float = 0  # bytes for images that stay on it
    _held: dict[Hashable, Tensor] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def named(cls, name: str) -> "Device":
        """Also resets torch's global flags, since a reused worker keeps those of its last run."""
        torch.set_grad_enabled(True)
        torch.set_default_dtype(torch.float32)
        torch.backends.cudnn.benchmark = name == "cuda" and not torch.are_deterministic_algorithms_enabled()
        if name == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            room = _IMAGES_SHARE * torch.cuda.mem_get_info()[1]
            return cls(name, torch.cuda.is_bf16_supported(including_emulation=False), torch.channels_last, room)
        # With small batches on a CPU, bf16 and channels-last were measured to be slower.
        return cls(name, False, torch.contiguous_format)

    @classmethod
    def for_run(cls, name: str, spec: RunSpec) -> "Device":
        device = cls.named(name)
        if has_large_batches(spec) and BACKBONES[spec.backbone.name].gains_from_channels_last:
            bf16 = cpu_has_bf16() if name == "cpu" else device.bf16
            device = replace(device, memory_format=torch.channels_last, bf16=bf16)
        # A user's code may `view` a map, which channels-last does not allow. Its precision stays that of the baselines.
        if any(ROLES[role][part.name] in plugins.ORIGINS for role, part in spec.named_parts):
            device = replace(device, memory_format=torch.contiguous_format)
        precision = spec.recipe.settings.get("precision", "auto")
        if precision == "auto" and not spec.protocol:
            return device
        return replace(device, bf16=precision == "bf16")

    def place(self, module: nn.Module) -> None:
        module.to(self.type, memory_format=self.memory_format)  # type: ignore[call-overload]

    def staged(self, tensor: Tensor) -> Tensor:
        """In memory from which a card can fetch it by itself. Any thread may call this."""
        return tensor.pin_memory() if self.type == "cuda" else tensor

    def receive(self, tensor: Tensor) -> Tensor:
        """Never waits. A batch of images travels beside the steps that the card still has to do."""
        if self.type != "cuda" or tensor.is_cuda or tensor.nbytes < _LARGE_UPLOAD:
            return upload(tensor, self.type)
        computing = torch.cuda.current_stream()
        with torch.cuda.stream(_upload_stream()):
            received = upload(tensor, self.type)
        computing.wait_stream(_upload_stream())
        received.record_stream(computing)
        return received

    def lay_out(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=self.memory_format)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.type, torch.bfloat16, enabled=self.bf16)

    def held(self, key: Hashable, pixels: Decoded) -> Tensor | None:
        """A decoded set on the device, copied there once in a run. None if there is no room for it."""
        if key not in self._held and pixels.nbytes + sum(each.nbytes for each in self._held.values()) <= self.room:
            held = self._held[key] = torch.empty(pixels.shape, dtype=torch.uint8, device=self.type)
            rows = math.ceil(_HELD_SLICE / pixels[0].nbytes)
            for start in range(0, len(pixels), rows):
                held[start : start + rows] = self.receive(torch.tensor(pixels[start : start + rows]))
        return self._held.get(key)

    def environment(self) -> dict[str, str]:
        return {
            "precision": "bf16" if self.bf16 else "float32",
            **hardware(self.type, torch.get_num_threads()),
            "version.python": platform.python_version(),
            **{f"version.{name}": _version(name) for name in ("torch", "torchvision", "numpy", "pillow", "timm")},
        }

    def memory_use(self) -> dict[str, float]:
        """The memory that the process uses now and at its peak, and on a card this run's peak."""
        found = {"speed/peak_memory_mib": getrusage(RUSAGE_SELF).ru_maxrss / 2**10}
        if find_spec("psutil"):  # `train` does without it
            import psutil

            give_back_freed_memory()  # how much of it glibc keeps is chance, and would hide a leak or feign one
            found["speed/memory_mib"] = psutil.Process().memory_info().rss / 2**20
        if self.type == "cuda":
            found[GPU_MEMORY] = (torch.cuda.max_memory_reserved() + _CUDA_CONTEXT) / torch.cuda.mem_get_info()[1]
        return found


def has_large_batches(spec: RunSpec) -> bool:
    return bool(image_pixels(spec) * spec.batch_size // spec.recipe.settings["accumulate"] >= _LARGE_BATCH)


def hardware(device: str, threads: int) -> dict[str, str]:
    processor = torch.cuda.get_device_name() if device == "cuda" else _cpu_name()
    return {"hardware.device": device, "hardware.processor": processor, "hardware.threads": str(threads)}


def can_compile(device: str) -> bool:
    return compile_obstacle(device) is None


def compile_obstacle(device: str) -> str | None:
    """What `torch.compile` lacks here. Many cluster nodes have no compiler or no headers, and old cards no Triton."""
    variable, compilers = ("CC", ["gcc", "clang"]) if device == "cuda" else ("CXX", ["g++"])
    compilers = [os.environ[variable]] if variable in os.environ else compilers
    if not any(map(shutil.which, compilers)):
        return f"the compiler {compilers[0]} is not installed"
    # Debian's own scheme points into /usr/local, where its headers are not.
    headers = Path(sysconfig.get_path("include", "posix_prefix"))
    if not (headers / "Python.h").exists():
        return f"Python's headers are not installed ({headers} has no Python.h; Debian's package is python3-dev)"
    if device == "cuda":
        from torch.utils._triton import has_triton

        if not has_triton():
            return "Triton is not installed, or does not support this GPU"
    return None


def keep_compiled_in(folder: Path) -> None:
    """So that a node's trials and launches share what was compiled."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder)
    # A worker meets many networks and sets of routes. Past torch's own limit of 8, it would stop compiling.
    host.set_attribute(torch._dynamo.config, "recompile_limit", torch._dynamo.config.accumulated_recompile_limit)


@cache
def _upload_stream() -> torch.cuda.Stream:
    """One for the process, since the card's free memory is kept apart for each stream."""
    return torch.cuda.Stream()


def cpu_has_bf16() -> bool:
    """Whether the processor multiplies in bf16 itself. Without that, bf16 is emulated and slower than float32."""
    return not {"amx_bf16", "avx512_bf16"}.isdisjoint(_cpu_description().split())


@cache
def _cpu_description() -> str:
    linux = Path("/proc/cpuinfo")
    return linux.read_text() if linux.exists() else ""


def _cpu_name() -> str:
    models = re.findall(r"model name\s*: (.*)", _cpu_description())
    return f"{models[0] if models else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
