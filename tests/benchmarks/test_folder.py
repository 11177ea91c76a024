import shutil

import pytest

from sdgbench.orchestrator.benchmarks.folder import Folder
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.inputs import Dataset
from tests import miniature


@pytest.fixture
def birds(tmp_path):
    for domain, classes in {"Night (IR)": ["OWL", "Tit"], "day": ["owl", "tit"], ".git": ["a"]}.items():
        for name in [*classes, ".ipynb_checkpoints"]:
            for number in range(3):
                miniature.image(tmp_path / "birds" / domain / name / f"{number}.png")
    (tmp_path / "birds/notes").mkdir()
    return tmp_path / "birds"


def ids(*settings):
    return {run.spec.id for run in make_plan(["table-01"], overrides=["benchmark=folder", *settings]).runs}


def test_classes_match_whatever_their_case_and_hidden_folders_are_skipped(birds):
    benchmark = Folder(path=birds)
    assert benchmark.domains == {"day": "day", "night_ir_": "Night (IR)"}
    assert benchmark.classes == ["owl", "tit"]
    for domain in benchmark.domains:
        assert benchmark.read(None, domain).sets["test"].labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_the_label_enters_the_id_and_the_path_does_not(birds, tmp_path):
    moved = shutil.copytree(birds, tmp_path / "elsewhere/birds")
    renamed = shutil.copytree(birds, tmp_path / "fowl")
    assert ids(f"path={birds}") == ids(f"path={moved}") == ids(f"path={renamed}", "label=birds")
    assert ids(f"path={birds}").isdisjoint(ids(f"path={renamed}"))


def test_the_classes_enter_the_id_and_another_domain_does_not(birds):
    before = ids(f"path={birds}")
    shutil.copytree(birds / "day", birds / "dusk")
    assert before < ids(f"path={birds}")
    miniature.image(birds / "dusk/wren/0.png")
    assert before.isdisjoint(ids(f"path={birds}"))


def test_under_domainbeds_protocol_the_domains_enter_the_id_since_they_number_the_splits(birds):
    sweep = {"benchmark": {"name": "folder", "path": birds, "protocol": "domainbed"}, "method": "erm", "source": "day"}
    before = make_plan([sweep]).runs[0].spec
    shutil.copytree(birds / "day", birds / "dawn")
    assert make_plan([sweep]).runs[0].spec.id != before.id
    with pytest.raises(InputError, match="changed since planning"):
        Dataset(before.benchmark, None)


def test_a_shipped_table_runs_on_it_without_the_papers_numbers(tiny_pacs):
    (layout,) = make_plan(
        ["table-02"], overrides=[f"benchmark={{name: folder, path: {tiny_pacs}/pacs/images}}"]
    ).layouts
    assert len(layout.cells) == 12 * 5
    assert {cell.published for cell in layout.cells} == {None}


def test_its_path_starts_at_the_sweep_file(birds, sweep_file):
    plan = make_plan([sweep_file("benchmark: {name: folder, path: birds}\nmethod: erm\nsource: Night (IR)")])
    assert [(run.spec.dataset, run.spec.source) for run in plan.runs] == [("folder:birds", "night_ir_")]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda birds: shutil.rmtree(birds), "cannot read the dataset folder"),
        (lambda birds: shutil.rmtree(birds / "day"), "two or more domains"),
        (lambda birds: (birds / "day/tit").rename(birds / "day/tits"), "day has no images of the class 'tit', and no"),
        (lambda birds: shutil.copytree(birds / "day/tit", birds / "day/TIT"), "could both be"),
        (lambda birds: shutil.copytree(birds / "day", birds / "Avg"), "is taken"),
        (lambda birds: (birds / "dusk/owl").mkdir(parents=True), "dusk has subfolders but no images"),
        (lambda birds: miniature.image(birds / "dusk/train/owl/0.png"), "holds splits where classes belong"),
    ],
)
def test_damaged_trees_are_named(birds, damage, message):
    damage(birds)
    with pytest.raises(InputError, match=message):
        Folder(path=birds).read(None, "day")


def test_two_folders_with_one_label_never_share_runs(birds, tmp_path, sweep_file):
    shutil.copytree(birds, tmp_path / "other/birds")
    files = [
        sweep_file(f"benchmark: {{name: folder, path: {path}}}\nmethod: erm", f"{len(path)}.yaml")
        for path in ("birds", "other/birds")
    ]
    with pytest.raises(InputError, match="another `label`"):
        make_plan(files)
