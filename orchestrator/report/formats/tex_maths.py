"""Unicode's mathematical characters as LaTeX's, with amssymb."""

import re
import unicodedata
from itertools import groupby
from typing import NamedTuple

# Each character is followed by the name of its command.
_NAMED = (
    "±pm ∓mp \N{MULTIPLICATION SIGN}times ÷div ·cdot \N{DOT OPERATOR}cdot \N{ASTERISK OPERATOR}ast ∘circ ⊕oplus "
    "⊙odot ≤leq ≥geq ≪ll ≫gg ≠neq ≈approx ≃simeq ≡equiv \N{TILDE OPERATOR}sim ∝propto ∈in ∉notin ⊂subset ⊆subseteq "
    "⊃supset \N{UNION}cup ∩cap ∅emptyset ∀forall ∃exists ¬neg ∧wedge \N{LOGICAL OR}vee ∞infty ∂partial ∇nabla ∑sum "
    "∏prod ∫int √surd ⊥perp \N{DOWN TACK}top ∥parallel ‖Vert ⟨langle ⟩rangle ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil "
    "→rightarrow ←leftarrow ↔leftrightarrow ⇒Rightarrow ⇔Leftrightarrow ↦mapsto ↑uparrow ↓downarrow ✓checkmark "
    "✔checkmark ✗times ✘times •bullet ★bigstar ⋆star △triangle ◇diamond \N{SCRIPT SMALL L}ell ℏhbar \N{MICRO SIGN}mu "
    "\N{INCREMENT}Delta ϵepsilon ϕphi ϑvartheta \N{GREEK RHO SYMBOL}varrho ςvarsigma ⊗otimes"
)
_SYMBOLS = {word[0]: f"\\{word[1:]}" for word in _NAMED.split()} | {"\N{MINUS SIGN}": "-"}
_RAISED = {"†": r"\dagger", "‡": r"\ddagger", "§": r"\S", "¶": r"\P", "°": r"\circ", "◊": r"\diamond"}
_RAISED["\N{PRIME}"] = r"\prime"
_GREEK = "βδεζηθκλμξπτφχψω\u03b1\u03b3\u03b9\u03bd\u03c1\u03c3\u03c5ΓΔΘΛΞΠΣΦΨΩ"  # those with a command of their name
_SCRIPTS = {"<sub>": "_", "<super>": "^"}
# By a word of the character's name. The first three have only capitals.
_FONTS = {"SCRIPT": "mathcal", "DOUBLE-STRUCK": "mathbb", "FRAKTUR": "mathfrak", "BOLD": "mathbf"}


class Symbol(NamedTuple):
    source: str
    script: str = ""  # `^` or `_`


def symbol(character: str) -> Symbol | None:
    if character in _SYMBOLS:
        return Symbol(_SYMBOLS[character])
    if character in _RAISED:
        return Symbol(_RAISED[character], "^")
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return Symbol(f"\\{name.title() if character.isupper() else name.lower()}")
    kind, plain = unicodedata.decomposition(character).partition(" ")[0], unicodedata.normalize("NFKC", character)
    if kind == "<fraction>":
        above, _, below = plain.partition("\N{FRACTION SLASH}")
        return Symbol(rf"\frac{{{above}}}{{{below}}}")
    if kind not in (*_SCRIPTS, "<font>"):
        return None
    base = Symbol(plain) if plain.isascii() else symbol(plain[0])
    if base is None or kind in _SCRIPTS:
        return base and Symbol(base.source, _SCRIPTS[kind])
    font = next((font for word, font in _FONTS.items() if word in unicodedata.name(character)), None)
    has_it = plain.isascii() and (plain.isupper() or font in ("mathfrak", "mathbf"))
    return Symbol(f"\\{font}{{{plain}}}") if font and has_it else base


def formula(symbols: list[Symbol]) -> str:
    """Neighbours share one formula, so that a subscript belongs to the symbol before it."""
    source = ""
    for script, group in groupby(symbols, key=lambda each: each.script):
        text = " ".join(each.source for each in group)
        if not script:
            source += f" {text}"
            continue
        # TeX refuses a second script of one kind on one symbol.
        source += "{}" * (script in source.rpartition("{}")[2])
        source += script + (text if re.fullmatch(r".|\\[a-zA-Z]+", text) else f"{{{text}}}")
    return f"${source.strip()}$"
