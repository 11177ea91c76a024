"""The nine simple corruptions, against CIFAR-C's table of strengths."""

import colorsys
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sdgbench.orchestrator.benchmarks.cifar import CIFAR10
from sdgbench.orchestrator.data import corruptions
from sdgbench.orchestrator.data.simple_corruptions import SIMPLE, corrupt
from sdgbench.orchestrator.evaluation.scores import Evaluation
from tests import miniature

PIXELS = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
GREY = np.full((256, 256, 3), 102, np.uint8)  # 0.4


def severities(pixels, name, values):
    return [(corrupt(pixels, name, level, 0).astype(float), value) for level, value in enumerate(values, 1)]


@pytest.mark.parametrize(
    ("name", "deviations"),
    [
        ("gaussian_noise", [0.04, 0.06, 0.08, 0.09, 0.10]),
        ("shot_noise", np.sqrt(0.4 / np.array([500, 250, 100, 75, 50]))),
        ("speckle_noise", 0.4 * np.array([0.06, 0.1, 0.12, 0.16, 0.2])),
    ],
)
def test_noise_has_its_deviation(name, deviations):
    for ours, deviation in severities(GREY, name, deviations):
        assert ours.std() / 255 == pytest.approx(deviation, rel=0.03)
        assert ours.mean() == pytest.approx(102, abs=1)


def test_impulses_turn_a_share_of_the_values_black_or_white():
    for ours, share in severities(GREY, "impulse_noise", [0.01, 0.02, 0.03, 0.05, 0.07]):
        assert np.unique(ours).tolist() == [0, 102, 255]
        assert [(ours == 0).mean(), (ours == 255).mean()] == pytest.approx([share / 2] * 2, rel=0.15)


def test_blur_spreads_a_point_into_a_gaussian_within_its_channel():
    point = np.zeros((9, 9, 3), np.uint8)
    point[4, 4, 0] = 255
    for ours, sigma in severities(point, "gaussian_blur", [0.4, 0.6, 0.7, 0.8, 1]):
        bell = np.exp(-(np.arange(-4, 5) ** 2) / (2 * sigma**2))
        assert np.abs(ours[..., 0] - 255 * np.outer(bell, bell) / bell.sum() ** 2).max() < 1.01
        assert not ours[..., 1:].any()


def test_contrast_shrinks_each_channel_about_its_own_mean():
    tinted = PIXELS // np.array([1, 2, 4], np.uint8)
    for ours, factor in severities(tinted, "contrast", [0.75, 0.5, 0.4, 0.3, 0.15]):
        assert ours.mean((0, 1)) == pytest.approx(tinted.mean((0, 1)), abs=1)
        assert ours.std((0, 1)) == pytest.approx(factor * tinted.std((0, 1)), rel=0.02)


def test_brightness_adds_to_hsvs_value():
    pixels = PIXELS[:8].copy()
    pixels[0, 0] = 0
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels.reshape(-1, 3) / 255]
    for ours, added in severities(pixels, "brightness", [0.05, 0.1, 0.15, 0.2, 0.3]):
        expected = 255 * np.array([colorsys.hsv_to_rgb(h, s, min(v + added, 1)) for h, s, v in hsv])
        assert np.abs(ours.reshape(-1, 3) - expected).max() < 1.01


def test_jpeg_and_pixelate_are_pils():
    image = Image.fromarray(PIXELS)
    for ours, quality in severities(PIXELS, "jpeg_compression", [80, 65, 58, 50, 40]):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        assert np.array_equal(ours, Image.open(file))
    for ours, side in severities(PIXELS, "pixelate", [30, 28, 27, 24, 20]):
        box = Image.Resampling.BOX
        assert np.array_equal(ours, image.resize((side, side), box).resize((32, 32), box))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(SIMPLE), st.integers(1, 5), st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 255]))
def test_any_image_stays_an_image_that_its_seed_decides(name, severity, seed, brightest):
    pixels = PIXELS.clip(0, brightest)
    with np.errstate(all="raise"):
        ours = corrupt(pixels, name, severity, seed)
    assert (ours.shape, ours.dtype) == (pixels.shape, np.uint8)
    assert np.array_equal(ours, corrupt(pixels, name, severity, seed))


def test_the_benchmark_scores_the_nine_under_their_own_keys_without_the_extra(tmp_path, monkeypatch):
    class Model:
        def accuracy(self, images):
            assert images.open(0).size == (32, 32)
            return 10 * images.severity + 9 * (images.corruption == "contrast")

    miniature.cifar10(tmp_path)
    benchmark = CIFAR10(corruptions="simple")
    monkeypatch.setattr(corruptions, "_LIBRARY", "a-library-that-is-not-installed")
    domain = benchmark.read(tmp_path, "simple")
    assert len({each.content for each in domain.fingerprints().values()}) == 45
    scores = benchmark.score("simple", benchmark.test_sets(Evaluation("simple", 4), domain, 0), Model())
    assert (scores["accuracy/simple"], scores["accuracy/simple/level_2"]) == (31, 21)
    columns = benchmark.columns(["clean"]) + benchmark.further_columns(["clean"])
    assert len(columns) == 6 + 9
    assert all(key in scores for column in columns for key in column.scores["clean"])
    assert benchmark.expected_test_images("clean", Evaluation("simple", 100)) == 4500
