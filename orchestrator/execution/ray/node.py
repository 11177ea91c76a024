"""Making this machine a node of a cluster, as `ray start` does, but without contacting outside addresses."""

import socket
import tempfile
from contextlib import chdir

from sdgbench.orchestrator.errors import InputError


def serve(head: str | None, ip: str, port: int, cpus: int | None, gpus: int | None) -> None:
    """Until SIGTERM or Ctrl-C. Without a `head` to join, this node is the head."""
    try:
        ip = socket.gethostbyname(ip)
        socket.create_server((ip, 0 if head else port)).close()
    except OSError as error:
        raise InputError(f"cannot listen on {ip}: {error.strerror}") from None
    from ray.exceptions import AuthenticationError
    from ray.scripts.scripts import start

    from sdgbench.orchestrator.execution.ray import startup
    from sdgbench.orchestrator.execution.ray.connection import TOKEN_ADVICE, known_as, reachable, without_api_server

    if head:
        reachable(head)
    options = [f"--address={head}"] if head else ["--head", f"--port={port}", "--include-dashboard=false"]
    options += [f"--num-{name}={count}" for name, count in {"cpus": cpus, "gpus": gpus}.items() if count is not None]
    # Workers have this folder first on their path, so it must hold no models.py.
    with (
        known_as(ip),
        without_api_server(),
        startup.short_temporary_path(),
        startup.starting_a_node("Try again."),
        tempfile.TemporaryDirectory(prefix="sdgbench-") as empty,
        chdir(empty),
    ):
        try:
            start.main([*options, f"--node-ip-address={ip}", "--disable-usage-stats", "--block"], "sdgbench node")
        except AuthenticationError as error:
            raise InputError(f"cannot start this node. {TOKEN_ADVICE}\nRay says: {error}") from None
