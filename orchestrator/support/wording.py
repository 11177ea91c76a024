"""Counts in messages and captions."""


def plural(count: int, one: str, several: str | None = None) -> str:
    """Such as `1 run` and `1,200 runs`. Give `several` if more changes than an s, as in `run is` and `runs are`."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"
