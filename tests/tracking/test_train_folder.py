"""`train` gives the tables that `run` gives, and its text alone carries them."""

import re
import shutil

import pytest

from tests.support import LOCAL

PLAIN = "{benchmark: demo, scale: smoke, steps: 4, evaluations: 2, eval_images: 16, seeds: 1, method: erm}"
SEARCH = PLAIN.replace("}", ", search: {draws: 2, space: {lr: [0.1, 0.001]}}}")
PROTOCOL = """
{benchmark: pacs, protocol: domainbed, source: photo+sketch, method: erm, backbone: convnet, steps: 4, seeds: 1,
 scale: smoke}
"""


@pytest.mark.parametrize(
    ("sweep", "options"),
    [(PLAIN, ["--select", "source-val"]), (PLAIN, ["--select", "oracle"]), (SEARCH, []), (PROTOCOL, [])],
    ids=["source-val", "oracle", "search", "domainbed"],
)
def test_train_prints_the_table_of_run_and_its_merged_runs_are_complete(
    command, sweep_file, store, tiny_pacs, sweep, options
):
    given = (sweep_file(sweep), "--data", tiny_pacs, *options)
    first, again = (command("train", *given, "--out", "out", "--cpus-per-trial", 1) for _ in range(2))
    assert (first.returncode, again.returncode) == (0, 0), first.stderr + again.stderr
    assert " 0 to do" in again.stderr
    assert command("merge", "out", "--store", store.folder).returncode == 0
    merged = command("run", *given, "--store", store.folder, *LOCAL)
    assert " 0 to do" in merged.stderr
    assert first.stdout == again.stdout == merged.stdout
    assert "missing" not in first.stdout


def test_the_text_of_a_folder_names_no_path_and_is_enough_to_merge(command, store, tiny_pacs, tmp_path):
    sweep = ("table-02", "--only", "row=O", "--only", "source=photo", "--scale", "small", "--seeds", 1)
    sweep += ("--set", "backbone=convnet", "--set", "steps=2", "--set", "batch_size=4", "--data", tiny_pacs)
    trained = command("train", *sweep, "--out", "out", "--cpus-per-trial", 1)
    assert trained.returncode == 0, trained.stderr
    out, text = tmp_path / "out", tmp_path / "text"
    assert list(out.glob("weights/*"))
    for pattern in ("train.json", "datasets/*.json", "launches/*.json", "runs/*/run.json"):
        for file in out.glob(pattern):
            assert not re.search(r'["= ]/\w', file.read_text()), file
            (copy := text / file.relative_to(out)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)

    assert command("merge", text, "--store", store.folder).stdout == "1 run: 1 added.\n"
    for folder in (text, store.folder):
        assert command("status", "--verify", "--store", folder).returncode == 0
    assert command("report", "table-02", "--store", store.folder).returncode == 0
    again = command("run", *sweep, "--store", store.folder, *LOCAL)
    assert " 0 to do" in again.stderr
    (table, command_of_run), (same, command_of_train) = (done.stdout.split("To fill it: ") for done in (again, trained))
    assert table == same
    assert command_of_run.startswith("sdgbench run table-02 ")
    assert re.match(r"sdgbench train table-02 .* --out \S*out ", command_of_train)
