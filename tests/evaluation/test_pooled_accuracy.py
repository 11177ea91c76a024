import pytest

from sdgbench.orchestrator.data.cache import Cache
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.training.job import WorkerConfig
from sdgbench.orchestrator.training.loop import train
from tests import miniature


@pytest.mark.parametrize("sample", [None, 4])
def test_a_run_logs_the_plain_mean_and_the_pooled_accuracy(tmp_path, cache, sample):
    """Every image of the targets is the same, so the model gives them all one class, be it either."""
    for number in range(20):
        miniature.image(tmp_path / "day" / ["owl", "tit"][number % 2] / f"{number}.png")
    miniature.image(tmp_path / "same.png")
    same = (tmp_path / "same.png").read_bytes()
    for folder, count in {"dusk/owl": 1, "dusk/tit": 3, "night/owl": 12, "night/tit": 4}.items():
        (tmp_path / folder).mkdir(parents=True)
        for number in range(count):
            (tmp_path / folder / f"{number}.png").write_bytes(same)
    sweep = {"benchmark": {"name": "folder", "path": str(tmp_path)}, "source": "day", "method": "erm"}
    recipe = {"backbone": "convnet", "image_size": 16, "batch_size": 4, "steps": 1, "eval_images": sample}
    (run,) = make_plan([sweep | recipe]).runs
    scores = list(train(run, WorkerConfig(None, Cache(cache))))[-1].metrics
    metric = f"accuracy_{sample}" if sample else "accuracy"
    dusk, night = scores[f"{metric}/dusk"], scores[f"{metric}/night"]
    assert dusk in (25, 75)
    assert dusk != night
    assert scores[f"{metric}/target_mean"] == pytest.approx((dusk + night) / 2)
    assert scores[f"{metric}/target_mean/pooled"] == pytest.approx((4 * dusk + 16 * night) / 20)
