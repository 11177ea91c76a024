"""The tutorial's steps, from the first table to a harmless edit, a second version and an ablation."""

import re
import shlex
import shutil

import pytest

import sdgbench
from tests.support import LOCAL
from tests.test_docs import page_text

# Debugging and LaTeX are the subject of tests/report/test_guide.py.
STEPS = [step for step in page_text("tutorial").split("\n## ") if not step.startswith(("3", "6"))]
SHORT = {"steps": 6, "evaluations": 1, "eval_images": 64}


def test_the_tutorial_leads_from_the_first_table_to_an_ablation(command, empty_store, tmp_path):
    shutil.copytree(empty_store, tmp_path / "sdgbench-store")
    said = {}

    def filled_in(text):
        if "FIRST" in text:
            versions = sdgbench.versions("steady")
            return text.replace("FIRST", versions[0].id).replace("LATEST", versions[-1].id)
        return text

    for step in STEPS:
        for words, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", step, re.DOTALL):
            if language != "sh":
                with (tmp_path / re.findall(r"`(\w+\.\w+)`", words)[-1]).open(
                    "a" if "Add these" in words else "w"
                ) as file:
                    file.write(filled_in(block))
                continue
            for line in block.splitlines():
                _, name, *rest = shlex.split(filled_in(line), comments=True)
                if name != "report":
                    rest += [f"--set={key}={value}" for key, value in SHORT.items() if name in ("run", "accept")]
                    done = command(name, *rest, *(LOCAL if name == "run" else ()))
                    assert done.returncode == 0, done.stdout + done.stderr
                    said[step[0], name] = done.stdout + done.stderr

    assert said["7", "accept"].count("Same: ") == 2
    assert "Accepted: 6 of 6 runs" in said["7", "accept"]
    assert "9 runs: 9 stored, 0 to do." in said["7", "run"]

    def numbers(step, row):
        return re.search(rf"^{row}  +(\d.*)", said[step, "run"], re.MULTILINE)[1].split()

    assert "6 runs: 3 stored, 3 to do." in said["8", "run"]
    assert numbers("8", "Steady, first version") == numbers("4", "Steady") != numbers("8", "Steady")
    assert "+    images = torch.where(" in said["8", "versions"]

    report = sdgbench.report("ablation.yaml", overrides=SHORT)
    with pytest.warns(UserWarning, match="The code of steady changed"):
        runs = sdgbench.load_runs().reset_index().set_index("id")
    winners, ablated = (
        runs.loc[report.cells.query("row == @row")["run_ids"].iloc[0]].sort_values("seed")
        for row in ("Steady", "No consistency")
    )
    tuned = ["seed", "lr", "strength"]
    assert ablated[tuned].to_numpy().tolist() == winners[tuned].to_numpy().tolist()
    assert (list(winners["weight"]), list(ablated["weight"])) == ([1] * 3, [0] * 3)
