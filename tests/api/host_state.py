"""What a host may have set, and must find again. It imports neither Ray nor MLflow."""

import faulthandler
import logging
import os
import random
import re
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import torch._dynamo.config

LOGGERS = ["", "mlflow", "alembic", "sqlalchemy.engine", "ray", "ray.tune", "ray.data", "urllib3.connectionpool"]


def state():
    loggers = map(logging.getLogger, LOGGERS)
    return {
        "loggers": [(each.name, each.level, each.handlers[:], each.filters[:], each.propagate) for each in loggers],
        "hooks": (logging.getLogRecordFactory(), sys.excepthook, faulthandler.is_enabled(), sys.stdout, sys.stderr),
        "signals": {number: signal.getsignal(number) for number in signal.Signals},
        "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
        "caught": _caught_signals(),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "threads": torch.get_num_threads(),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")),
        "defaults": (torch.get_default_dtype(), torch.get_default_device(), torch.get_float32_matmul_precision()),
        "backends": (torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32, torch.backends.mkldnn.enabled),
        "dynamo": torch._dynamo.config.recompile_limit,
        "warnings": warnings.filters[:],
        "folder": Path.cwd(),
        "environment": dict(os.environ),
    }


def changed_since(before):
    return [name for name, value in state().items() if value != before[name]]


def _caught_signals():
    """As the kernel knows them, since Python does not see what a C library installs. glibc owns those above 31."""
    status = Path("/proc/self/status")
    return int(re.search(r"SigCgt:\s*(\w+)", status.read_text())[1], 16) % 2**31 if status.exists() else None
