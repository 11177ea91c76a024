"""`train` gives the tables that `run` gives."""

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
