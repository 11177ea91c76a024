"""A Ray of our own on this machine, which listens on loopback and contacts nothing, or a cluster that exists."""

import contextlib
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services, utils
from ray.exceptions import AuthenticationError

import sdgbench
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.resources import Node

# Each trial has a new thread. With a heap for each, which glibc never fully gives back, a reused worker would grow.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}


def without_api_server() -> contextlib.AbstractContextManager[object]:
    """It asks cloud metadata addresses even with usage statistics off, and Tune does not need it."""
    return mock.patch.object(node.Node, "start_api_server", return_value=None)


@contextlib.contextmanager
def known_as(ip: str) -> Iterator[None]:
    """Let this process leave loopback. Ray would find its own address with a socket towards a public name server."""
    with (
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", True),
        mock.patch.object(services, "node_ip_address_from_perspective", return_value=ip),
    ):
        yield


@contextlib.contextmanager
def local_ray(machine: Node) -> Iterator[None]:
    own = {"num_cpus": machine.cpus, "num_gpus": machine.gpus, "_node_ip_address": "127.0.0.1"}
    os.environ.update(_ONE_HEAP)
    with without_api_server(), _connected("local", include_dashboard=False, **own):
        yield


@contextlib.contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """This machine must be a node of the cluster. Our code travels to the others."""
    head, own_ip = reachable(address)
    code = {"py_modules": [str(Path(sdgbench.__file__).parent)], "excludes": ["__pycache__"]}
    with contextlib.ExitStack() as held:
        held.enter_context(known_as(own_ip))
        try:
            held.enter_context(_connected(head, runtime_env=code | {"env_vars": _ONE_HEAP}))
        except AuthenticationError:
            raise InputError(
                f"the cluster at {address} wants its token. Set RAY_AUTH_MODE=token, and copy ~/.ray/auth_token here."
            ) from None
        except (ConnectionError, RuntimeError) as error:
            raise InputError(
                f"cannot join the cluster at {address}: {error.__cause__ or error}\nRun sdgbench on one of its nodes."
            ) from None
        yield


def reachable(address: str) -> tuple[str, str]:
    """The head's address, and this machine's own IP towards it. Ray would try a wrong address for minutes."""
    if "://" in address:
        raise InputError("--address takes HOST:PORT or `auto`, and no scheme. Run sdgbench on a node of the cluster.")
    try:
        head = services.get_ray_address_from_environment(address, None) if address == "auto" else address
        url = urlsplit(f"//{head}")
        if not url.hostname or not url.port:
            raise ValueError("give it as HOST:PORT, or `auto`")
        with socket.create_connection((url.hostname, url.port), timeout=10) as connection:
            return url.netloc, connection.getsockname()[0]
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at --address {address}: {error}") from None


def live_nodes() -> list[Node]:
    return [
        Node(
            f"node {found['NodeManagerHostname']} ({found['NodeManagerAddress']})",
            int(found["Resources"].get("CPU", 0)),
            int(found["Resources"].get("GPU", 0)),
            found["NodeID"],
        )
        for found in ray.nodes()
        if found["Alive"]
    ]


@contextlib.contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    # MLflow is the record; Tune's own logs and snapshots would only cost time.
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="1000000")
    on_terminate = signal.getsignal(signal.SIGTERM)
    with tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch:
        try:
            # Ray puts its working directory first on every worker's path, where a user's models.py would hide ours.
            # It would also log the command line, with any password in it, as the job's name.
            with contextlib.chdir(scratch), mock.patch.object(utils, "get_entrypoint_name", return_value="sdgbench"):
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
            # Ray's own handler aborts the process; Tune stops in good order on SIGINT.
            signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
            yield
        finally:
            ray.shutdown()
            signal.signal(signal.SIGTERM, on_terminate)
