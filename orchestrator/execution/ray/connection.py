"""A Ray of our own on this machine, which listens on loopback and contacts nothing, or a cluster that exists."""

import contextlib
import gc
import logging
import os
import signal
import socket
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services, utils
from ray.exceptions import AuthenticationError

from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.execution.ray import startup
from sdgbench.orchestrator.execution.ray.jobs import beside_the_jobs
from sdgbench.orchestrator.execution.ray.rocm import name_cards_for_ray
from sdgbench.orchestrator.execution.resources import Node
from sdgbench.orchestrator.support import host
from sdgbench.orchestrator.support.offline import keep_offline

# Each trial has a new thread. With a heap for each, which glibc never fully gives back, a reused worker would grow.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}
# A Ray Job's driver inherits a 1 here, and some images set it. Every trial would then train on its node's first card.
_OWN_CARD = {f"RAY_EXPERIMENTAL_NOSET_{maker}_VISIBLE_DEVICES": "0" for maker in ("CUDA", "HIP")}
_FOR_WORKERS = _ONE_HEAP | _OWN_CARD
TOKEN_ADVICE = (
    "Every node and driver needs the cluster's token, in RAY_AUTH_TOKEN or in ~/.ray/auth_token. "
    "A cluster that was started with RAY_AUTH_MODE=disabled needs that setting instead."
)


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
    os.environ.update(_FOR_WORKERS)
    with (
        without_api_server(),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # the host may have imported Ray before us
        contextlib.ExitStack() as held,
    ):
        refuse_the_hosts_ray()
        held.enter_context(startup.own_token())
        with startup.starting_a_node("Try again, or train without Ray: --executor local"):
            held.enter_context(_connected("local", include_dashboard=False, **own))
        yield


@contextlib.contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """This machine must be a node of the cluster. Our code travels to the others."""
    code = {"py_modules": [str(_package_folder())], "excludes": ["__pycache__"]}
    head, own_ip = reachable(address)
    with contextlib.ExitStack() as held:
        held.enter_context(known_as(own_ip))
        try:
            held.enter_context(_connected(head, runtime_env=beside_the_jobs(code | {"env_vars": _FOR_WORKERS})))
        except AuthenticationError as error:
            raise InputError(f"cannot join the cluster at {address}. {TOKEN_ADVICE}\nRay says: {error}") from None
        except (ConnectionError, RuntimeError) as error:
            raise InputError(
                f"cannot join the cluster at {address}: {error.__cause__ or error}\nRun sdgbench on one of its nodes."
            ) from None
        yield


def _package_folder() -> Path:
    """An editable installation works without the links in it, but the other nodes would get half of our code."""
    folder = Path(str(resources.files("sdgbench")))
    if lost := [name for name in ("models", "orchestrator", "perturbations", "sweeps") if not (folder / name).is_dir()]:
        raise InputError(
            f"cannot send sdgbench to a cluster: {folder} has lost its links to {', '.join(lost)}, as happens in a zip "
            "file. Install it without --editable, or from a git clone that has symbolic links."
        )
    return folder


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


def refuse_the_hosts_ray() -> None:
    if ray.is_initialized():
        raise InputError(
            "this process is already connected to Ray, and sdgbench needs a connection of its own. "
            'Call ray.shutdown() first, or pass executor="local".'
        )


@contextlib.contextmanager
def _connected(address: str, **options: Any) -> Iterator[None]:
    refuse_the_hosts_ray()
    keep_offline()
    name_cards_for_ray()
    # MLflow is the record; Tune's own logs and snapshots would only cost time.
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="1000000")
    host.set_log_level("ray", logging.ERROR)
    host.set_log_level("ray.tune", logging.CRITICAL)
    with (
        host.signal_handlers_kept(),
        startup.short_temporary_path(),
        tempfile.TemporaryDirectory(prefix="sdgbench-") as scratch,
    ):
        try:
            with _starting_in(scratch):
                ray.init(address, log_to_driver=False, configure_logging=False, **options)
            yield
        finally:
            # Ray ends the process if another thread collects one of Tune's references while it shuts down.
            gc.collect()
            ray.shutdown()


@contextlib.contextmanager
def _starting_in(empty_folder: str) -> Iterator[None]:
    # Ray's processes inherit this. A dropped terminal would end them before the driver had stopped in good order.
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        with (
            # Ray puts its working directory first on every worker's path, where a user's file could hide a library.
            contextlib.chdir(empty_folder),
            # It would log the command line, with any password in it, as the job's name.
            mock.patch.object(utils, "get_entrypoint_name", return_value="sdgbench"),
            # Its two handlers of SIGTERM would replace the host's, and end the process at once.
            mock.patch.object(utils, "set_sigterm_handler"),
            mock.patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        ):
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
