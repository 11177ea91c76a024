"""An exception as an event."""

import re
import traceback

from orchestrator.training.events import Failed


def failure(error: BaseException | None) -> Failed:
    """Ray wraps an error that crossed processes, and colours its traceback."""
    cause = getattr(error, "cause", None) or error
    texts = f"{type(cause).__name__}: {cause}", "".join(traceback.format_exception(error))
    return Failed(*(re.sub(r"\x1b\[[\d;]*m", "", text) for text in texts))
