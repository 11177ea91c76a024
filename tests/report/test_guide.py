"""The tutorial's steps, from a method in two files to a compiled article."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from statistics import fmean, stdev

import pytest

from tests.report.support import needs_latex
from tests.support import LOCAL
from tests.test_docs import page_text

GUIDE = page_text("tutorial").partition("\n## 7.")[0]  # tests/api/test_tutorial.py has the rest


def steps():
    """Each block, with the file that the sentence before it names last. Commands have none."""
    for words, language, block in re.findall(r"(.*?)```(\w+)\n(.*?)```", GUIDE, re.DOTALL):
        yield None if language == "sh" else re.findall(r"`(\w+\.\w+)`", words)[-1], block


@pytest.mark.slow
@needs_latex
@pytest.mark.skipif(not shutil.which("bibtex"), reason="needs bibtex")
def test_the_guide_leads_to_a_two_column_article(command, empty_store, tmp_path, monkeypatch):
    for name in ("sdgbench-store", "scratch"):
        shutil.copytree(empty_store, tmp_path / name)
    (tmp_path / "mine.yaml").write_text("steps: 12\nevaluations: 1\n")

    def stored():
        return json.loads(command("status", "--json").stdout)["runs"]

    def debug(words):
        code = (file := tmp_path / "colours.py").read_text()
        file.write_text(code.replace("[:, :, :1, :1]", "[:, :2, :1, :1]"))
        assert re.search(r"colours\.py, line 8: RuntimeError", GUIDE)[0] in command(*words).stderr
        stops = []
        monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["strength"]))
        file.write_text(code.replace("    return", "    breakpoint()\n    return"))
        assert command(*words).returncode == 0
        assert set(stops) == {0.8}
        file.write_text(code)

    def run(line):
        program, *words = shlex.split(line, comments=True)
        if program != "sdgbench":
            subprocess.run(line, shell=True, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=True)
            return
        if "scratch" in words:
            debug(words)
        elif words[0] == "run":
            words += map(str, LOCAL)
        done = command(*words)
        assert done.returncode == 0, done.stderr

    for name, block in steps():
        if name:
            with (tmp_path / name).open("a") as file:
                file.write(block)
        else:
            for line in block.splitlines():
                run(line)

    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert not re.findall(r"Overfull .*|.*undefined.*|Float too large.*", log)
    text = " ".join(subprocess.check_output(["pdftotext", "-raw", "paper.pdf", "-"], cwd=tmp_path, text=True).split())

    runs = stored()
    erm = [run["metrics"] for run in runs if run["method"] == "erm"]
    by_column = [[each[f"accuracy/{name}"] for each in erm] for name in ("noisy", "colour", "target_mean")]
    cells = [f"{fmean(seeds):.2f} ± {stdev(seeds) / 3**0.5:.2f}" for seeds in by_column]
    assert re.search(rf"ERM \[\d\] {re.escape(' '.join(cells))} -", text), text
    assert re.search(r"Their numbers 58\.0 ?† 60\.1 ?† 47\.3 ?† -", text), text
    assert re.search(r"Cited from \[\d, Table 2\], not measured here", text), text
    for words in ("Table 1: Accuracy (%) on restyled digits", "Avg also covers Faded and Shadow", "Vladimir Vapnik"):
        assert words in text
    assert "U+" not in text
