import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from sdgbench import sweeps
from sdgbench.orchestrator.planning.sweep.loading import OWN_KEYS
from sdgbench.orchestrator.planning.sweep.names import shipped
from tests.support import in_process
from tests.test_docs import SWEEPS

TEXT = Path(sweeps.__file__).with_name("sweep.schema.json").read_text()
VALIDATOR = jsonschema.Draft7Validator(json.loads(TEXT))


def test_the_shipped_schema_is_the_one_that_the_command_prints(tmp_path):
    assert in_process("schema", cwd=tmp_path).stdout == TEXT, "run: make reference"
    VALIDATOR.check_schema(VALIDATOR.schema)
    assert set(OWN_KEYS) <= VALIDATOR.schema["properties"].keys()


def test_a_key_carries_the_meaning_that_each_of_its_owners_gives_it():
    definitions = VALIDATOR.schema["definitions"]
    assert definitions["pden.generators"]["description"] == "The number of stages, which the paper calls K."
    assert "cutmix: The chance that a batch is mixed." in definitions["chance"]["description"].split("\n\n")
    assert all(definition["description"] for definition in definitions.values())


def test_it_accepts_every_shipped_and_documented_sweep():
    for text in [*(path.read_text() for path in shipped().values()), *SWEEPS]:
        VALIDATOR.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "lamda: 5",
        "lambda: -1",
        "lambda: [1, 5]",
        "grid: {split: [p3]}",
        "position: layer9",
        "method: {name: erm, lambda: 1}",
        "rows: {A: {seed: 1}}",
        "figure: pie",
    ],
)
def test_it_marks_mistakes(text):
    assert not VALIDATOR.is_valid(yaml.safe_load(text))
