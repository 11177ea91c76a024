"""The device, its precision and memory layout, and a description of the machine."""

import platform
import re
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Device:
    type: str
    bf16: bool
    memory_format: torch.memory_format

    @classmethod
    def named(cls, name: str) -> "Device":
        """Also resets torch's global flags, since a reused worker keeps those of its last run."""
        torch.set_grad_enabled(True)
        torch.set_default_dtype(torch.float32)
        torch.backends.cudnn.benchmark = name == "cuda"
        if name == "cuda":
            return cls(name, torch.cuda.is_bf16_supported(including_emulation=False), torch.channels_last)
        return cls(name, False, torch.contiguous_format)

    def place(self, module: nn.Module) -> None:
        module.to(self.type, memory_format=self.memory_format)  # type: ignore[call-overload]

    def receive(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.type, non_blocking=True)

    def lay_out(self, images: Tensor) -> Tensor:
        return images.contiguous(memory_format=self.memory_format)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.type, torch.bfloat16, enabled=self.bf16)

    def environment(self) -> dict[str, str]:
        processor = torch.cuda.get_device_name() if self.type == "cuda" else _cpu_name()
        return {
            "precision": "bf16" if self.bf16 else "float32",
            "hardware.device": self.type,
            "hardware.processor": processor,
            "hardware.threads": str(torch.get_num_threads()),
            "version.python": platform.python_version(),
            **{f"version.{name}": version(name) for name in ("torch", "torchvision", "numpy", "pillow")},
        }


def _cpu_name() -> str:
    linux = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", linux.read_text()) if linux.exists() else []
    return f"{models[0] if models else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"
