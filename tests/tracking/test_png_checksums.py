"""Pillow's own check stops before a PNG's last checksum."""

import io

from PIL import Image

from sdgbench.orchestrator.support.checksums import problem_in


def test_a_change_to_any_byte_of_a_png_is_found():
    file = io.BytesIO()
    Image.new("RGB", (4, 4), "red").save(file, "PNG")
    whole = file.getvalue()
    assert problem_in(whole, ".png") is None
    changed = (whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in range(len(whole)))
    assert [at for at, content in enumerate(changed) if not problem_in(content, ".png")] == []
