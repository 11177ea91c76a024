from sdgbench.orchestrator.benchmarks.reid import ReID
from sdgbench.orchestrator.evaluation.scores import Evaluation
from tests import miniature


def test_the_real_market_names_give_the_official_counts(real_lists, tmp_path):
    for name in miniature.market_names(real_lists):
        path = tmp_path / "Market-1501-v15.09.15" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    sets = ReID().read(tmp_path, "market1501").sets
    assert [len(sets[part]) for part in ("train", "query", "gallery")] == [12_936, 3368, 15_913]
    assert ReID().class_count(sets["train"]) == 751
    assert (sets["gallery"].labels == 0).sum() == 2798
    assert set(sets["query"].cameras) == {1, 2, 3, 4, 5, 6}


def test_the_real_grid_names_give_the_official_counts(real_lists, tmp_path):
    miniature.grid(tmp_path, real_lists)
    sets = ReID().read(tmp_path, "grid").sets
    for split in range(10):
        assert [len(sets[f"{part}/{split}"]) for part in ("train", "query", "gallery")] == [250, 125, 900]


def test_seed_i_uses_grids_split_i_and_tests_on_other_people(tmp_path):
    splits = miniature.grid(tmp_path)
    grid = ReID().read(tmp_path, "grid")
    for seed in range(5):
        train = ReID().training_set(grid, seed)
        assert {int(train.path(i).name[:4]) for i in range(len(train))} == set(splits[seed])
        assert set(train.labels) == set(range(6))
        sets = ReID().test_sets(Evaluation("grid", None), grid, seed)
        assert set(sets["query"].labels) == set(range(1, 13)) - set(splits[seed])
        assert set(sets["gallery"].labels) == {0, *sets["query"].labels}


def test_junk_is_dropped_and_a_sampled_gallery_keeps_the_matches(tmp_path):
    miniature.market(tmp_path)
    market = ReID().read(tmp_path, "market1501")
    assert market.sets["gallery"].labels.tolist() == [0, 0, 1, 1, 3, 3]
    sets = ReID().test_sets(Evaluation("market1501", 1), market, 0)
    assert (sets["query"].labels[0], 2) in zip(sets["gallery"].labels, sets["gallery"].cameras, strict=True)
    assert len(sets["gallery"]) <= 2
