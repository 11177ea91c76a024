"""A store keeps each version of a plugin, and its runs stay apart from those of the others."""

import json

import pytest

import sdgbench
from sdgbench import InputError
from tests.api.project import CODE, HARMLESS, LATE, ROWS, SWEEP, TINY
from tests.support import in_process


def test_a_row_shows_an_earlier_version_from_stored_runs_alone(project, capsys):
    means, first = project.means(), project.versions()[0].id
    rows = {"Earlier": {"method": "mine", "version": first}, "Weak, earlier": ROWS["Weak"] | {"version": first}}
    sweep = SWEEP | {"seeds": 3, "rows": {"Mine": ROWS["Mine"]} | rows}
    # It has another default, a new setting and one less.
    second = HARMLESS.replace("sigma: float = 1.0", "sigma: float = 0.5").replace(', mode: str = "add"', "")
    project.edit(second.replace("sigma, mode, shift", 'sigma, "multiply", shift'))
    capsys.readouterr()
    result = project.run(sweep)
    said = capsys.readouterr().err
    assert "3 runs: 0 stored, 3 to do." in said
    assert "After a harmless edit, `sdgbench accept` keeps them." in said
    assert "(2/3 seeds)" in result.text
    shown = project.means(sweep)
    assert (shown["Earlier"], shown["Weak, earlier"]) == (means["Mine"], means["Weak"])
    assert shown["Mine"] != means["Mine"]
    assert [each.runs for each in project.versions()] == [5, 3]

    with pytest.raises(InputError, match=f"the version {first} of mine has no setting shift"):
        project.run(sweep | {"rows": {"Earlier": rows["Earlier"] | {"shift": 1}}})
    with pytest.warns(RuntimeWarning, match="Typo: the store has no version 'abcd' of mine"):
        unknown = project.run(sweep | {"rows": {"Mine": ROWS["Mine"], "Typo": {"method": "mine", "version": "abcd"}}})
    assert set(unknown.cells.dropna(subset="mean")["row"]) == {"Mine"}
    with pytest.raises(InputError, match="only a plugin has versions"):
        project.run(sweep | {"rows": {"ERM": {"method": "erm", "version": first}}})


def test_status_and_delete_tell_versions_apart(project):
    def found(*only):
        return {run.id for run in sdgbench.status("own", only=only, store=project.store)}

    old = project.ids()
    assert project.edit(HARMLESS).accept(only="row=Mine").is_accepted
    assert found() == old
    first, rows = project.versions()[0].id, {"Mine": ROWS["Mine"]}
    sweep = SWEEP | {"rows": rows | {"Earlier": ROWS["Mine"] | {"version": first}}}
    earlier, new = project.ids(only="row=Mine"), project.edit(LATE).ids(SWEEP | {"rows": rows})
    project.run(sweep)
    assert (found("row=Mine"), found("row=Earlier")) == (new, earlier)
    assert (found(f"version={first}"), found(f"version!={first}")) == (old, new)
    lines = str(sdgbench.status("own", store=project.store)).splitlines()
    assert {line.split()[0] for line in lines if first in line.split()} == old
    assert sdgbench.delete("own", only="row=Earlier", store=project.store).runs.keys() == earlier
    sdgbench.delete("own", only={"version": first}, yes=True, store=project.store)
    assert found() == new


def test_an_accepted_version_shows_the_runs_that_it_kept(project):
    means = project.means()
    project.edit(HARMLESS).accept()
    first, second = project.versions()
    assert (second.runs, second.keeps) == (0, [first.id])
    sweep = SWEEP | {"rows": {name: row | {"version": second.id} for name, row in ROWS.items()}}
    (project.folder / "sdgbench-accepted.json").unlink()
    assert project.edit(LATE).means(sweep) == means


def test_source_and_commit_travel_from_train_through_merge_and_are_never_run(project):
    marker = project.folder / "ran"
    project.edit(code := f"{LATE}\nopen({str(marker)!r}, 'w').close()\n")
    project.git("init")
    project.git("add", "mine.py")
    project.git("commit", "-m", "Second version")
    (project.folder / "own.yaml").write_text(json.dumps({"benchmark": "demo", "method": "mine"} | TINY))
    train = ("train", "own.yaml", "--plugin", "mine.py", "--out", "away", "--cpus-per-trial", 1)
    in_process(*train, cwd=project.folder, status=0)
    project.edit(HARMLESS)
    in_process(*train, cwd=project.folder, status=0)
    marker.unlink()
    sdgbench.merge(project.folder / "away", store=project.store)

    first, second, third = versions = project.versions()
    head = project.git("rev-parse", "HEAD")
    assert [each.commit for each in versions] == [None, head, f"{head}-dirty"]
    assert [each.files for each in versions] == [{"mine.py": text} for text in (CODE, code, HARMLESS)]
    assert "+        jitter = " in versions.diff(first.id, third.id)
    assert f"{head[:10]}-dirty" in in_process("versions", "mine", "--store", "store", cwd=project.folder).stdout
    assert project.means(SWEEP | {"seeds": 1, "rows": {"Second": {"method": "mine", "version": second.id}}})
    assert not marker.exists()
