"""What disks, copies and people do to a file."""

import os

BLOCK = 4096


def remove(path, draw):
    path.unlink()


def empty(path, draw):
    path.write_bytes(b"")


def truncate(path, draw):
    os.truncate(path, draw.randrange(1, path.stat().st_size))


def zero_a_block(path, draw):
    """One that holds something. A small file loses a quarter. The size and the time of change are kept."""
    status, content = path.stat(), path.read_bytes()
    size = min(BLOCK, max(len(content) // 4, 1))
    start = draw.choice([start for start in range(0, len(content), size) if any(content[start : start + size])])
    path.write_bytes(content[:start] + bytes(len(content[start : start + size])) + content[start + size :])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


DAMAGES = (remove, empty, truncate, zero_a_block)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}
