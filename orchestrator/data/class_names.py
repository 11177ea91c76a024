"""Which of a user's names mean one class, and the order of the classes. Folders and manifests share these rules."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

# A comma before three digits may separate thousands.
_NUMBER = re.compile(r"[+-]?(\d{1,18}(\.\d{0,10}|,\d{1,2})?|\.\d{1,10})(e[+-]?\d{1,2})?", re.ASCII)
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # from the full-width forms of East Asian keyboards


def tidy(name: str) -> str:
    """Without stray spaces, and with a whole number written plainly where pandas wrote 1.0 or NumPy 1.0e+00."""
    text, value = " ".join(name.split()), number(name)
    is_float = re.search(r"[.,]0$|e[+-]", text.lower())
    return str(int(value)) if value is not None and is_float and value == int(value) else text


def folded(name: str) -> str:
    # Punctuation is kept, since it may be all that tells `1-11` from `11-1`. macOS decomposes accents.
    return unicodedata.normalize("NFC", name).casefold()


def number(name: str) -> Decimal | None:
    text = name.translate(_NARROW).strip().lower()
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


@lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """The same for names that differ only in letter case, width or spaces, or that are equal as numbers."""
    value = number(name)
    return folded(tidy(name.translate(_NARROW))) if value is None else f"{value.normalize() + 0:f}"


def distinct(names: Iterable[str]) -> list[str]:
    """The shortest spelling of each. They are in the order of their values if all are numbers, or else of the text."""
    spellings = sorted({tidy(name) for name in names}, key=lambda name: (len(name), name), reverse=True)
    found = {class_key(name): name for name in spellings}.values()
    if any(number(name) is None for name in found):
        return sorted(found, key=folded)
    return sorted(found, key=lambda name: number(name) or 0)
