"""Unpacking archives that came from the network: only plain files and folders, and only inside the given folder."""

import stat
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath


class UnpackError(Exception):
    """The archive is damaged or unsafe."""


def is_archive(name: str) -> bool:
    return name.endswith((".tar", ".tar.gz", ".zip"))


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into `folder`, which should be empty. After an error the caller must discard it."""
    try:
        if archive.suffix == ".zip":
            _unzip(archive, folder)
        else:
            _untar(archive, folder)
    # zipfile raises RuntimeError for passwords and unknown kinds of compression.
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UnpackError(f"the archive cannot be unpacked: {' '.join(str(error).split())}") from error


def _untar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        for member in tar:
            _check(member.name, plain=member.isfile() or member.isdir())
            # The user's umask decides who can read the data, not the modes on the author's machine.
            tar.extract(member, folder, set_attrs=False, filter="data")


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            kind = stat.S_IFMT(member.external_attr >> 16)  # 0 in archives made on Windows
            _check(member.filename, plain=kind in (0, stat.S_IFREG, stat.S_IFDIR))
            zipped.extract(member, folder)


def _check(name: str, *, plain: bool) -> None:
    """Stricter than tarfile and zipfile, which quietly repair some of these."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise UnpackError(f"the archive is unsafe: {name!r} points outside its folder")
    if not plain:
        raise UnpackError(f"the archive is unsafe: {name!r} is a link or a device")
