"""A Ray of our own on this machine, which listens on loopback and contacts nothing."""

import contextlib
import logging
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import ray
from ray._private.node import Node


@contextlib.contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[Path]:
    """Start Ray, yield a scratch folder, and stop Ray again."""
    on_terminate = signal.getsignal(signal.SIGTERM)
    with tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
        try:
            # Ray puts its working directory first on every worker's path, where a user's models.py would hide ours.
            # Its API server asks cloud metadata addresses even with usage statistics off, and Tune does not need it.
            with contextlib.chdir(scratch), mock.patch.object(Node, "start_api_server", return_value=None):
                ray.init(
                    address="local",
                    num_cpus=cpus,
                    num_gpus=gpus,
                    include_dashboard=False,
                    _node_ip_address="127.0.0.1",
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                )
            # Ray's own handler aborts the process; Tune stops in good order on SIGINT.
            signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
            yield Path(scratch)
        finally:
            ray.shutdown()
            signal.signal(signal.SIGTERM, on_terminate)
