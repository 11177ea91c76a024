"""Unexpected errors that the user can fix."""

from sdgbench.orchestrator.registry.plugins import blamed
from sdgbench.orchestrator.support import disks


def users_cause(error: Exception) -> str | None:
    """A message if the error came from a plugin or a full disk. None if it is a bug of ours."""
    return blamed(error) or disks.full_disk_behind(error)
