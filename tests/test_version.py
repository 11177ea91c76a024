"""The version, and the commit of each kind of copy. tests/cli/test_installation.py has those that pip makes."""

import runpy
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

import sdgbench
from tests import support

ROOT = Path(__file__).parents[1]
FILE = "orchestrator/support/version.py"


def git(folder, *arguments):
    line = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run([*line, *arguments], cwd=folder, capture_output=True, text=True, check=True).stdout.strip()


def commit_all(folder):
    for line in (["init"], ["add", "."], ["commit", "--message", "All"]):
        git(folder, *line)
    return git(folder, "rev-parse", "HEAD")


def copy_version_to(folder):
    (folder / FILE).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(ROOT / ".gitattributes", folder)
    # These tests may themselves run in an archive, where the commit has been filled in.
    archived = runpy.run_path(ROOT / FILE)["_ARCHIVED"]
    (folder / FILE).write_text((ROOT / FILE).read_text().replace(archived, "$Format:%H$"))
    return folder


def commit_of(folder):
    return runpy.run_path(folder / FILE)["commit"]()


def test_the_command_and_the_package_give_one_version(tmp_path):
    assert support.sdgbench("--version", cwd=tmp_path).stdout.split()[:2] == ["sdgbench", sdgbench.__version__]


def test_a_checkout_gives_its_commit_and_says_if_it_was_edited(tmp_path):
    head = commit_all(copy_version_to(tmp_path))
    git(tmp_path, "-c", "tag.gpgsign=false", "tag", "--annotate", "v1", "--message", "A tag is no commit")
    assert commit_of(tmp_path) == head
    with (tmp_path / FILE).open("a") as file:
        file.write("# edited\n")
    assert commit_of(tmp_path) == f"{head}-dirty"


def test_an_archive_gives_its_commit_without_git(tmp_path, monkeypatch):
    head = commit_all(copy_version_to(tmp_path / "ours"))
    git(tmp_path / "ours", "archive", "--output", "../copy.zip", "HEAD")
    with zipfile.ZipFile(tmp_path / "copy.zip") as archive:
        archive.extractall(tmp_path / "copy")
    monkeypatch.setenv("PATH", "")
    assert commit_of(tmp_path / "copy") == head


@pytest.mark.parametrize("in_hook", [False, True])
def test_the_repository_around_an_installation_is_not_ours(tmp_path, monkeypatch, in_hook):
    installed = copy_version_to(tmp_path / ".venv/lib/site-packages/sdgbench")
    commit_all(tmp_path)
    monkeypatch.chdir(tmp_path)
    if in_hook:
        monkeypatch.setenv("GIT_DIR", str(tmp_path / ".git"))
    assert commit_of(installed) is None
