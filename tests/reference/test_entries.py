"""`sdgbench list KIND NAME`, and the docstrings that it reads."""

import pytest

from sdgbench import Method
from sdgbench.orchestrator.methods.aba import ABA
from sdgbench.orchestrator.methods.cperb import CPerb
from sdgbench.orchestrator.methods.rsc import RSC
from sdgbench.orchestrator.registry import docstrings
from sdgbench.orchestrator.registry.catalog import METHODS, setting_owners
from sdgbench.orchestrator.registry.settings import declared
from tests.support import in_process


def test_every_shipped_setting_has_a_description():
    lacking = [
        f"{component.name}.{name}"
        for _, component in setting_owners()
        for name, meaning in docstrings.meanings(component).items()
        if not meaning
    ]
    assert not lacking, "describe them in the `Args:` section of the class's docstring"


def test_no_description_outlives_its_setting():
    components = [component for _, component in setting_owners()]
    for base in {base for component in components for base in component.__mro__ if "sdgbench." in base.__module__}:
        settings = {name for component in components if issubclass(component, base) for name in declared(component)}
        assert docstrings._arguments(base).keys() <= settings, base


def test_every_method_but_the_baseline_names_its_paper():
    for name, method in METHODS.classes.items():
        assert name == "erm" or '"' in docstrings.paper(method), name


def test_a_subclass_inherits_descriptions_and_may_replace_them():
    assert docstrings.meanings(ABA)["inner_steps"] == "The adversary's steps for each batch."
    assert docstrings.meanings(METHODS["irm"])["penalty_weight"].endswith("it is 1.")
    assert docstrings.meanings(METHODS["fishr"])["penalty_weight"].endswith("it is 0.")


def test_a_plugins_own_setting_never_gets_a_shipped_meaning():
    class Own(CPerb):
        def __init__(self, setup, *, jitter: float = 1):
            super().__init__(setup)

    class Same(RSC):
        pass

    class Described(Method):
        """Mine.

        Args:
            lambda_: A weight,
                over two lines: like this.
        """

        def __init__(self, setup, *, lambda_: float = 1, other: int = 2):
            super().__init__(setup)

    assert docstrings.meanings(Own) == {"jitter": ""}
    assert docstrings.meanings(Same) == docstrings.meanings(RSC)
    assert docstrings.meanings(Described) == {"lambda": "A weight, over two lines: like this.", "other": ""}
    assert docstrings.description(Described) == "Mine."


@pytest.mark.parametrize(
    ("kind", "name", "expected"),
    [
        ("methods", "PDEN", "- `generators` = `20` (a whole number, at least 1 and at most 100). The number of stages"),
        ("methods", "pden", '"Progressive Domain Expansion Network for Single Domain Generalization" (CVPR 2021)'),
        ("methods", "pden", "- `w_div`: within a factor of 5"),
        ("methods", "arm", "- `recipe.batch_size`: not drawn"),
        ("perturbations", "mixpatch", "- `scope` = `batch` (`image`, `batch`, `batch-variance`)."),
        ("backbones", "digitnet", "- Positions: `conv1`, `conv2`."),
        ("benchmarks", "digits", "- `paper`: `batch_size=256`, `steps=5000`"),
        ("averages", "swad", "It needs a benchmark with a source validation set."),
        ("adapters", "tent", "- `lr` = `0.001` (a number, above 0)."),
        ("sweeps", "table-01", "- Benchmark: `pacs`"),
        ("sweeps", "paper", "`table-12`"),
    ],
)
def test_list_describes_one_name(kind, name, expected, tmp_path):
    assert expected in in_process("list", kind, name, cwd=tmp_path).stdout


def test_list_describes_a_plugin_without_docstrings(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from sdgbench import Method\n"
        "class Mine(Method):\n"
        "    name = 'mine'\n"
        "    def __init__(self, setup, *, weight: float = 2):\n"
        "        super().__init__(setup)\n"
    )
    shown = in_process("list", "methods", "mine", "--plugin", "mine.py", cwd=tmp_path).stdout
    assert "- `weight` = `2` (a number)." in shown


@pytest.mark.parametrize(("kind", "typed", "meant"), [("methods", "pdem", "pden"), ("sweeps", "table-1", "table-")])
def test_an_unknown_name_is_refused_with_the_nearest(kind, typed, meant, tmp_path):
    result = in_process("list", kind, typed, cwd=tmp_path)
    assert result.returncode == 2
    assert meant in result.stderr
