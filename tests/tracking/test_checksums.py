import io
import json

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sdgbench.orchestrator.support import checksums

TENSORS = {"weight": torch.arange(1.0, 301).reshape(3, 100), "steps": torch.tensor(7)}
VALUES = {"scores": {"accuracy/é": 61.25}, "step": 12}
UNCHECKED = {".json": json.dumps(VALUES).encode(), ".safetensors": safetensors.torch.save(TENSORS, {"by": "me"})}
CHECKED = {
    ".json": checksums.added_to_json(UNCHECKED[".json"]),
    ".safetensors": checksums.added_to_safetensors(UNCHECKED[".safetensors"]),
}


def test_other_readers_find_the_same_content(tmp_path):
    assert json.loads(CHECKED[".json"]).items() > VALUES.items()
    (file := tmp_path / "w.safetensors").write_bytes(CHECKED[".safetensors"])
    torch.testing.assert_close(safetensors.torch.load_file(file), TENSORS)
    assert safetensors.safe_open(file, "pt").metadata()["by"] == "me"
    assert checksums.problem_of(file) is None


@pytest.mark.parametrize("suffix", CHECKED)
def test_no_changed_byte_goes_unnoticed_but_in_the_checksums_own_name(suffix):
    content = CHECKED[suffix]
    assert checksums.problem_in(content, suffix) is None
    changed = (content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :] for at in range(len(content)))
    missed = [at for at, each in enumerate(changed) if not checksums.problem_in(each, suffix)]
    name = content.index(b"sdgbench.crc32")
    assert set(missed) <= set(range(name, name + len('sdgbench.crc32":"12345678')))


@given(st.sampled_from(list(CHECKED)), st.floats(0, 1, exclude_max=True))
def test_a_file_of_format_1_is_accepted_unless_it_is_cut_short(suffix, share):
    content = UNCHECKED[suffix]
    assert checksums.problem_in(content, suffix) is None
    assert checksums.problem_in(content[: int(share * len(content))], suffix)


@pytest.mark.parametrize("suffix", [".pt", ".npz", ".png"])
def test_formats_with_checksums_of_their_own(suffix):
    pixels, file = np.random.default_rng(0).integers(1, 255, (64, 64), np.uint8), io.BytesIO()
    if suffix == ".pt":
        torch.save(torch.from_numpy(pixels), file)
    elif suffix == ".npz":
        np.savez_compressed(file, pixels=pixels)
    else:
        Image.fromarray(pixels).save(file, "PNG")
    content = file.getvalue()
    assert checksums.problem_in(content, suffix) is None
    assert checksums.problem_in(content[:2000] + b"\0" + content[2001:], suffix)
    assert checksums.problem_in(content[:-20], suffix)


def test_a_file_that_changes_is_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_CLOCK_TICK", -1)
    file = tmp_path / "a.json"
    assert checksums.problem_of(file) == "is missing"
    file.write_bytes(CHECKED[".json"])
    assert checksums.problem_of(file) is None
    file.write_bytes(CHECKED[".json"].replace(b"61.25", b"6.25"))
    assert checksums.problem_of(file) == "is damaged (its checksum does not match)"
