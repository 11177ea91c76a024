"""Through the installed command, since a plugin stays in the catalogs of the process that loads it."""

import json

import pytest

from orchestrator.errors import InputError
from orchestrator.planning import plugins
from tests.support import sdgbench
from tests.test_docs import blocks


def test_the_documented_plugin_is_a_feature_with_settings_for_axes(tmp_path):
    (code,) = [block for block in blocks("python") if "FeaturePerturbation" in block]
    (tmp_path / "it's mine.py").write_bytes(b"\xef\xbb\xbf" + code.replace("\n", "\r\n").encode())
    (tmp_path / "s.yaml").write_text("benchmark: demo\nmethod: cperb\nfeature: gain\ngrid: {spread: [0.1, 0.5]}")
    line = ("s.yaml", "--plugin", "it's mine.py", "--plugin", "./it's mine.py", "--scale", "smoke")
    sdgbench("run", *line, cwd=tmp_path)
    # A report needs the store alone.
    sdgbench("report", "s", cwd=tmp_path)
    runs = json.loads(sdgbench("status", "--json", cwd=tmp_path).stdout)["runs"]
    assert len({run["metrics"]["loss/consistency"] for run in runs}) == 2
    assert {run["gain.spread"] for run in runs} == {0.1, 0.5}


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x = 1", "defines no part"),
        ("x = 1\ny = (", "mine.py, line 2: SyntaxError"),
        ("import json\n\njson.loads('')", "mine.py, line 3: JSONDecodeError"),
        ("from orchestrator import Method\nclass A(Method): name = 'ERM'", "already a method called 'ERM'"),
        ("from orchestrator import Method\nclass A(Method): name = 'a b'", "cannot name a method"),
    ],
)
def test_a_faulty_plugin_is_refused_with_its_line(tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(InputError, match=message):
        plugins.load_all([tmp_path / "mine.py"])
