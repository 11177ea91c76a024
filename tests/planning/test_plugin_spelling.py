"""A plugin has the same ids under every Python, and finds the runs that the first release stored under any."""

import ast
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sdgbench
from sdgbench.orchestrator.registry.plugins.spelling import spelled, spellings

# What `ast.unparse` gives under Python 3.11.7, and under 3.12.1.
RECORDED = [
    ("f\"{d['a']}\"", "f'{d['a']}'"),
    ("f\"{', '.join(x)} isn't {y:.2f}\\n\"", "f\"{', '.join(x)} isn't {y:.2f}\\n\""),
    ('f"""{d["it\'s"]}"""', "f'{d[\"it's\"]}'"),
    ("f\"{f'{x}'} {x:>{d['w']}}\"", "f'{f'{x}'} {x:>{d['w']}}'"),
    ("f'a \"{x!r}\"'", "f'a \"{x!r}\"'"),
]


@pytest.mark.parametrize(("old", "new"), RECORDED)
def test_both_spellings_are_known_and_the_older_is_used(old, new):
    assert spelled(ast.parse(old)) == old
    assert new in spellings(ast.parse(old))


_FIELDS = st.sampled_from(["{x}", "{d['a']!r}", "{x:>{d['w']}}", "{(lambda: 1)}", "{ {1: 2}}", "{f'{x}'}", "{x=}"])
_LITERALS = st.sampled_from(["a", "'", '\\"', "\\n", "\\\\", "{{", "é", "\\'\\'\\'"])


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="compares with Python 3.11's own spelling")
@given(st.lists(_FIELDS | _LITERALS, max_size=5))
def test_any_f_string_is_spelled_as_the_first_release_did(pieces):
    tree = ast.parse(f'y = f"""{"".join(pieces)}""".upper()')
    assert spelled(tree) == ast.unparse(tree)


@pytest.mark.slow
def test_runs_that_were_stored_under_the_other_spelling_are_found(tmp_path, store, command):
    old, new = RECORDED[0]
    code = (
        "from orchestrator.methods.erm import ERM\n\nclass Mine(ERM):\n    name = 'mine'\n\ndef show(d):\n    return "
    )
    (tmp_path / "mine.py").write_text(code + old)
    (tmp_path / "s.yaml").write_text("{benchmark: demo, method: mine, scale: smoke, seeds: 1}")
    today = sdgbench.plan("s.yaml", plugins="mine.py")
    earlier = sdgbench.plan("s.yaml", plugins=[replace(today.plugins[0], code=code + new)])
    assert earlier.runs[0].id != today.runs[0].id
    sdgbench.run(earlier, store=store.folder, executor="local")

    options = ("s.yaml", "--plugin", "mine.py", "--store", store.folder)
    assert "1 stored, 0 to train" in command("plan", *options).stdout
    assert "1 stored, 0 to do" in command("run", *options).stderr
    report = command("report", *options)
    assert report.returncode == 0
    assert "earlier code" not in report.stderr
