"""The 76 members of the ten groups of augmentations, as augmenters of the library `imaug`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from imgaug import augmenters as ia
from imgaug import parameters


@cache
def members(group: str) -> list[Any]:
    # Drawing ahead is of no use with a seed for each image.
    with parameters.no_prefetching():
        return _GROUPS[group]()


class _Either(parameters.StochasticParameter):  # type: ignore[misc]
    """The library's own `Choice` of two ranges gives an array of objects, on which its operations fail."""

    def __init__(self, one: Any, other: Any) -> None:
        super().__init__()
        self._ranges = one, other

    def _draw_samples(self, size: Any, random_state: Any) -> Any:
        one, other = (each.draw_samples(size, random_state) for each in self._ranges)
        return np.where(random_state.random(size) < 0.5, one, other)


def _either(one: tuple[float, float], other: tuple[float, float]) -> Any:
    return _Either(parameters.Uniform(*one), parameters.Uniform(*other))


def _addend() -> Any:
    return _Either(parameters.DiscreteUniform(-200, -50), parameters.DiscreteUniform(50, 200))


def _factor() -> Any:
    return _either((0.1, 0.3), (1.8, 2))


def _arithmetic() -> list[Any]:
    return [
        ia.Add(_addend()),
        ia.AddElementwise(_addend()),
        ia.AdditiveGaussianNoise(scale=(50, 150), per_channel=0.5),
        ia.AdditiveLaplaceNoise(scale=(50, 150), per_channel=0.5),
        ia.AdditivePoissonNoise((40, 60), per_channel=0.5),
        ia.Multiply((2, 4), per_channel=0.5),
        ia.MultiplyElementwise((2, 4), per_channel=0.5),
        ia.Cutout(nb_iterations=(5, 10), size=0.2, cval=0),
        ia.Dropout((0.2, 0.5), per_channel=0.5),
        ia.CoarseDropout((0.2, 0.5), size_percent=(0.02, 0.05)),
        ia.Dropout2d(0.5, nb_keep_channels=1),
        ia.ImpulseNoise(0.5),
        ia.SaltAndPepper(0.5),
        ia.Salt(0.5),
        ia.Pepper(0.5),
        ia.CoarseSaltAndPepper(0.5, size_percent=(0.01, 0.03)),
        ia.CoarseSalt(0.5, size_percent=(0.01, 0.1)),
        ia.CoarsePepper(0.5, size_percent=(0.01, 0.1)),
        ia.Invert(0.5, per_channel=True),
        ia.Solarize(0.5, threshold=(32, 128)),
        ia.JpegCompression((90, 99)),
    ]


def _artistic() -> list[Any]:
    return [ia.Cartoon(blur_ksize=9, segmentation_size=1.0, saturation=2.0, edge_prevalence=1.0)]


def _blur() -> list[Any]:
    return [
        ia.GaussianBlur((5, 7)),
        ia.AverageBlur((9, 15)),
        ia.MedianBlur((9, 15)),
        ia.BilateralBlur((3, 10), sigma_color=(10, 250), sigma_space=(10, 250)),
        ia.MotionBlur(15),
        ia.MeanShiftBlur((5, 40), (5, 40)),
    ]


def _color() -> list[Any]:
    return [
        ia.WithColorspace("HSV", children=ia.WithChannels(0, ia.Add((50, 179)))),
        ia.WithHueAndSaturation(ia.WithChannels(0, ia.Add((50, 179)))),
        ia.WithBrightnessChannels(ia.Add(_addend())),
        ia.AddToBrightness(_addend()),
        # As the library's MultiplyAndAddToBrightness, whose order no seed reaches.
        ia.WithBrightnessChannels([ia.Sequential([ia.Multiply(_factor()), ia.Add(_addend())], random_order=True)]),
        ia.MultiplyBrightness(_factor()),
        ia.MultiplyHue(_factor()),
        ia.MultiplySaturation(_factor()),
        ia.MultiplyHueAndSaturation(_factor(), per_channel=True),
        ia.AddToHue(_addend()),
        ia.AddToSaturation(_addend()),
        ia.AddToHueAndSaturation(_addend(), per_channel=True),
        ia.RemoveSaturation(1.0),
        ia.Grayscale((0.8, 1.0)),
        ia.ChangeColorTemperature((8000, 10_000)),
        ia.KMeansColorQuantization(4),
        ia.UniformColorQuantization(4),
        ia.UniformColorQuantizationToNBits((2, 4)),
    ]


def _contrast() -> list[Any]:
    return [
        ia.GammaContrast(_factor(), per_channel=True),
        ia.LogContrast(_factor(), per_channel=True),
        ia.LinearContrast(_factor(), per_channel=True),
        ia.SigmoidContrast((10, 25), (0.4, 0.6), per_channel=True),
        ia.AllChannelsCLAHE((1, 10), per_channel=True),
        ia.CLAHE(tile_grid_size_px=(10, 21)),
    ]


def _convolutional() -> list[Any]:
    return [
        ia.Convolve(np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]], np.float32)),
        ia.Sharpen((0.8, 1.0), lightness=(0.75, 2.0)),
        ia.Emboss((0.8, 1.0), strength=(0.5, 1.5)),
        ia.EdgeDetect((0.8, 1.0)),
        ia.DirectedEdgeDetect((0.8, 1.0), direction=(0.0, 1.0)),
    ]


def _edges() -> list[Any]:
    return [ia.Sequential([ia.GaussianBlur(2), ia.Canny((0.8, 1.0))])]


def _geometric() -> list[Any]:
    return [
        ia.Affine(scale={axis: _either((0.5, 0.75), (1.25, 1.75)) for axis in "xy"}),
        ia.Affine(translate_percent=dict.fromkeys("xy", (-0.4, 0.4))),
        ia.Affine(rotate=_either((-45, -15), (15, 45))),
        ia.Affine(shear=_either((-25, -15), (15, 25))),
        ia.PiecewiseAffine((0.05, 0.1), nb_rows=(2, 4), nb_cols=(2, 4)),
        ia.PerspectiveTransform((0.1, 0.2)),
        ia.ElasticTransformation((2, 5), sigma=0.25),
        ia.WithPolarWarping(ia.CropAndPad(percent=(-0.1, 0.1))),
        ia.Jigsaw(10, 10, max_steps=1),
    ]


def _segmentation() -> list[Any]:
    return [
        ia.Superpixels((0.5, 1.0), n_segments=(16, 128)),
        ia.Voronoi(ia.RegularGridPointsSampler(40, 20)),
        ia.UniformVoronoi((100, 500), p_replace=(0.5, 1.0)),
        ia.RegularGridVoronoi(10, 20, p_drop_points=(0.0, 0.5), p_replace=(0.5, 1.0)),
    ]


def _weather() -> list[Any]:
    return [
        ia.FastSnowyLandscape((140, 255), lightness_multiplier=(2.5, 4.0)),
        ia.Snowflakes(flake_size=(0.3, 0.8), speed=(0.001, 0.05)),
        ia.Clouds(),
        ia.Fog(),
        ia.Rain(),
    ]


_GROUPS: dict[str, Callable[[], list[Any]]] = {
    "arithmetic": _arithmetic,
    "artistic": _artistic,
    "blur": _blur,
    "color": _color,
    "contrast": _contrast,
    "convolutional": _convolutional,
    "edges": _edges,
    "geometric": _geometric,
    "segmentation": _segmentation,
    "weather": _weather,
}
