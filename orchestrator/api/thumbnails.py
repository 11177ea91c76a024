"""Small copies of the test images that a report shows, from the data at hand."""

import io
from collections.abc import Sequence
from pathlib import Path

from sdgbench.orchestrator.api.launch_options import checked_cache
from sdgbench.orchestrator.errors import InputError
from sdgbench.orchestrator.evaluation.prediction_files import set_digest
from sdgbench.orchestrator.evaluation.scores import Evaluation
from sdgbench.orchestrator.report.compared_rows import Example
from sdgbench.orchestrator.training.inputs import Dataset

_SIDE = 128


class ImagesAtHand:
    """A `Thumbnails`. It shows an image only if its whole set is the one that was scored."""

    def __init__(self, data: Path | None) -> None:
        self._data = data
        self._datasets: dict[str, Dataset] = {}

    def __call__(self, examples: Sequence[Example]) -> list[bytes | None]:
        return list(map(self._thumbnail, examples))

    def _thumbnail(self, example: Example) -> bytes | None:
        spec, key = example.spec, example.key
        try:
            if (name := repr(spec.benchmark)) not in self._datasets:
                self._datasets[name] = Dataset(spec.benchmark, self._data, cache_folder=checked_cache(None).folder)
            images = self._datasets[name].test_parts(spec, Evaluation(key.domain, key.images, key.metric))[""]
            if example.set not in images or set_digest(images[example.set]) != example.digest:
                return None
            image = images[example.set].open(example.image)
        except InputError:  # the report needs no data, and says that these are not at hand
            return None
        image.thumbnail((_SIDE, _SIDE))
        image.save(png := io.BytesIO(), "PNG", icc_profile=None)
        return png.getvalue()
