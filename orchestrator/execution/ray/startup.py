"""Starting Ray's processes on a machine that is busy, has a long TMPDIR, or has a home that cannot be written to."""

import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._common.utils import get_default_system_temp_dir
from ray._private import node

from sdgbench.orchestrator.errors import HaltError, InputError
from sdgbench.orchestrator.support.wording import plural

_raylet: Any = ray._raylet  # its stubs lack what we use

_LONGEST_TMPDIR = 40  # in bytes. Ray puts its sockets beneath it, and a socket's whole path may have 107.
_UNUSED_PORTS = ("metrics_agent_port", "metrics_export_port", "dashboard_agent_listen_port")


@contextmanager
def short_temporary_path() -> Iterator[None]:
    """Ray's files stay in TMPDIR. If its name is too long, Ray reaches it through a descriptor of this process."""
    folder = get_default_system_temp_dir()
    if len(os.fsencode(folder)) <= _LONGEST_TMPDIR:
        yield
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_DIRECTORY)
    try:
        with _variable("RAY_TMPDIR", f"/proc/{os.getpid()}/fd/{descriptor}"):
            yield
    finally:
        os.close(descriptor)


@contextmanager
def own_token() -> Iterator[None]:
    """For a Ray that nobody else joins. Ray would write its token to the home folder."""
    forget = _raylet.AuthenticationTokenLoader.instance().reset_cache
    forget()
    try:
        with _variable("RAY_AUTH_TOKEN", secrets.token_hex(32)):
            yield
    finally:
        forget()


@contextmanager
def starting_a_node(advice: str) -> Iterator[None]:
    """If the block fails, the processes that were started end, and the error is one line."""
    started: list[node.Node] = []
    start: Callable[[node.Node], None] = node.Node.start_ray_processes

    def with_chosen_ports(self: node.Node) -> None:
        # Otherwise the node waits for its agents to choose, and dies if their imports take over 15 s.
        for name in _UNUSED_PORTS:
            _raylet.persist_port(self._session_dir, self._node_id, name, -1)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._ray_params.update(runtime_env_agent_port=free.getsockname()[1])
        started.append(self)
        start(self)

    try:
        with mock.patch.object(node.Node, "start_ray_processes", with_chosen_ports):
            yield
    except (InputError, HaltError):
        raise
    except Exception as error:  # Ray raises plain ones
        for each in started:
            each.kill_all_processes(check_alive=False, allow_graceful=False)
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].removesuffix(".")
        load = f"This machine has a load of {os.getloadavg()[0]:.0f} on {plural(os.cpu_count() or 1, 'core')}."
        raise HaltError(f"Ray did not start: {cause}. {load} {advice}") from None


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before
