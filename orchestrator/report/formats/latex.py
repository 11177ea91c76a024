"""Tables in LaTeX, ready for `\\input`. They need booktabs, graphicx, amssymb and multirow."""

import re
import textwrap
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, pairwise

from sdgbench.orchestrator.report.display_table import DisplayCell, DisplayTable, Heading, Latex, Panel, placeholders
from sdgbench.orchestrator.report.formats.tex_text import escaped
from sdgbench.orchestrator.support.files import safe_name

_EMPHASIS = {None: "{}", "best": r"\textbf{{{}}}", "second": r"\underline{{{}}}"}
_PAGE_LINES = 41  # of an article's page, in a table
_LINE_CHARACTERS = 70
_PANEL_LINES = 3  # for its header and rules
_LONGEST_CAPTION = 1400  # LaTeX first sets a caption as one line, whose length it limits
_CAPTION_CHARACTERS = {"table": 140, "table*": 210}  # three lines of a column, or of a one-column page
_LONGEST_TEXT = 60
_WIDE = 8  # with this many columns of scores, a table spans both columns of a two-column page
_COLUMN_CHARACTERS = 75  # and so does a table that is wider than this, whose text would shrink to about 6 points


def latex(display: DisplayTable) -> str:
    """A table that is too long for a page goes on in further floats under the same number."""
    is_own = bool(display.own_caption or display.latex_caption)
    generated = f"{display.title.removesuffix('.')}. {display.caption}"
    panels = display.panels
    if display.width == "column":
        panels = [_tightened(part) for panel in panels for part in _stacked(panel)]
    is_dense = any(sum(shown.cell is not None for shown in row) >= _WIDE for panel in panels for row in panel.rows)
    is_wide = is_dense or any(sum(_widths(panel)) > _COLUMN_CHARACTERS for panel in panels)
    kind = "table*" if display.width == "page" or (is_wide and not display.width) else "table"
    spacing = [r"\setlength{\tabcolsep}{3pt}"] if is_dense or display.width == "column" else []
    spacing += [r"\footnotesize"] if display.width == "column" else []

    text, rest = (display.own_caption or "", display.warnings) if is_own else _brief(display, _CAPTION_CHARACTERS[kind])
    start, *overflow = textwrap.wrap(text, _LONGEST_CAPTION, break_on_hyphens=False) or [""]
    title = f"{display.latex_title.removesuffix('.')}. " if display.latex_title else ""
    caption = title + (display.latex_caption or escaped(start))
    notes = " ".join(filter(None, [*([] if display.latex_caption else overflow), rest, display.notes]))
    first, *further = _pages(panels, (len(caption) + len(notes)) // _LINE_CHARACTERS + 2)
    label = ":".join(filter(None, ["tab", safe_name(display.file_name), display.view]))
    head = [f"% {escaped(generated)}"] * is_own + [rf"\caption{{{caption}}}", rf"\label{{{label}}}"]
    floats = [_float(kind, head + spacing, first, _notes(notes, display.latex_notes))]
    # Without a page break, LaTeX would run out of room for floats that wait.
    continued = [r"\addtocounter{table}{-1}", r"\caption[]{Continued.}", *spacing]
    floats += ["\\clearpage\n" + _float(kind, continued, page, "") for page in further]
    comments = [f"% To fill it: {' '.join(display.command.split())}\n"] if display.command else []
    return "".join([*floats, *comments, *(f"% {line}\n" for line in placeholders(display.command))])


def _brief(display: DisplayTable, room: int) -> tuple[str, str]:
    """The title with as many sentences of the generated caption as fit, and the others, for the note."""
    title = f"{display.title.removesuffix('.')}."
    sentences = re.split(r"(?<=\.) (?=[A-Z])", display.caption)
    count = sum(end <= room for end in accumulate(len(each) + 1 for each in [title, *sentences])) - 1
    start = [] if display.latex_title else [title]
    return " ".join([*start, *sentences[: max(count, 0)]]), " ".join(sentences[max(count, 0) :])


def _stacked(panel: Panel) -> list[Panel]:
    """Parts that fit a column without much shrinking, as few and as even as can be. Each repeats the rows' names."""
    # Ticks stay with the names, and a column of differences with its scores.
    starts = [n for n in range(len(panel.headings)) if any(row[n].cell for row in panel.rows)]
    if len(starts) < 2:
        return [panel]
    widths, names = _widths(panel), list(range(starts[0]))

    def filled(room: int) -> list[list[int]]:
        parts: list[list[int]] = []
        for start, end in pairwise([*starts, len(widths)]):
            if not parts or sum(widths[n] for n in [*parts[-1], *range(start, end)]) > room:
                parts.append(list(names))
            parts[-1] += range(start, end)
        return parts

    fewest = len(filled(_COLUMN_CHARACTERS))
    even = next(parts for room in range(_COLUMN_CHARACTERS + 1) if len(parts := filled(room)) == fewest)
    return [
        replace(panel, headings=[panel.headings[n] for n in part], rows=[[row[n] for n in part] for row in panel.rows])
        for part in even
    ]


def _tightened(panel: Panel) -> Panel:
    rows = [[replace(c, text=c.text.replace(" ± ", "±")) if c.cell else c for c in row] for row in panel.rows]
    return replace(panel, rows=rows)


def _notes(text: str, phrases: dict[str, Latex]) -> str:
    longest_first = sorted(phrases, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", text) if phrases else [text]
    return " ".join(_given(phrases[part]) if part in phrases else escaped(part) for part in parts if part.strip())


def _pages(panels: list[Panel], text_lines: int) -> list[list[Panel]]:
    pages: list[list[Panel]] = [[]]
    room = max(_PAGE_LINES - text_lines, 2 * _PANEL_LINES)
    for panel in panels:
        rows = panel.rows
        while rows:
            ends = list(accumulate(map(_height, rows[:_PAGE_LINES]), initial=_PANEL_LINES))
            if pages[-1] and ends[-1] > room:
                pages.append([])
                room = _PAGE_LINES - 2
            count = max(bisect_right(ends, room) - 1, 1)
            # Rows under one label stay together.
            count = next((n for n in range(count, 0, -1) if n == len(rows) or rows[n][0].text), count)
            pages[-1].append(replace(panel, rows=rows[:count]))
            rows, room = rows[count:], room - ends[count]
    return pages


def _height(row: list[DisplayCell]) -> int:
    return max(len(_wrapped(shown.text)) for shown in row)


def _wrapped(text: str) -> list[str]:
    """A long name takes several lines, or the whole table would be shrunk for it."""
    return [text] if len(text) <= _LONGEST_TEXT else textwrap.wrap(text, _LONGEST_TEXT)


def _widths(panel: Panel) -> list[int]:
    """Of each column in characters, with two for the space between columns."""
    lines = [[heading.text for heading in panel.headings], *([shown.plain for shown in row] for row in panel.rows)]
    widths = [min(max(map(len, column)), _LONGEST_TEXT) + 2 for column in zip(*lines, strict=True)]
    return [0, *widths[1:]] if panel.ticked else widths


def _float(kind: str, head: list[str], panels: list[Panel], notes: str) -> str:
    lines = [rf"\begin{{{kind}}}[htbp]", r"\centering", *head, r"\smallskip"]
    lines.append("\n\\par\\medskip\n".join(map(_tabular, panels)))
    if notes:
        lines += [r"\par\smallskip", rf"\parbox{{\linewidth}}{{\footnotesize\sloppy {notes}}}"]
    return "\n".join([*lines, rf"\end{{{kind}}}"]) + "\n"


def _tabular(panel: Panel) -> str:
    remarks = [f" % {escaped(row[0].text)}" * panel.ticked for row in panel.rows]
    rules = [row[0].rule_below for row in panel.rows[:-1]]
    if panel.ticked:
        panel = Panel(panel.headings[1:], [row[1:] for row in panel.rows], labels=0)
    body = []
    for number, (row, remark) in enumerate(zip(panel.rows, remarks, strict=True)):
        body += [r"\addlinespace"] if number and row[0].text and not panel.rows[number - 1][0].text else []
        body.append(" & ".join(map(_cell, row)) + rf" \\{remark}")
        body += [r"\midrule"] * any(rules[number : number + 1])
    lines = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * panel.labels}{'c' * (len(panel.headings) - panel.labels)}}}",
        r"\toprule",
        *_header(panel),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    return "\n".join(lines)


def _header(panel: Panel) -> list[str]:
    if not any(heading.group for heading in panel.headings):
        return [" & ".join(map(_heading, panel.headings)) + r" \\"]
    upper, rules, start = [], "", 1
    for group, headings in panel.groups():
        if group:
            upper.append(rf"\multicolumn{{{len(headings)}}}{{c}}{{{_boxed(group, headings[0].group_latex)}}}")
            rules += rf"\cmidrule(lr){{{start}-{start + len(headings) - 1}}}"
        else:
            upper.append(rf"\multirow{{2}}{{*}}{{{_heading(headings[0])}}}")
        start += len(headings)
    lower = [_heading(heading) if heading.group else "" for heading in panel.headings]
    return [" & ".join(upper) + r" \\", rules, " & ".join(lower) + r" \\"]


def _cell(shown: DisplayCell) -> str:
    gain = rf" {{\scriptsize {escaped(shown.gain)}}}" if shown.gain else ""
    return _EMPHASIS[shown.rank].format(_boxed(shown.text, shown.latex)) + gain


def _heading(heading: Heading) -> str:
    return _boxed(heading.text, heading.latex)


def _given(given: Latex) -> str:
    """Braces keep a declaration such as \\color from a mark, and a leading [ or * from the row's \\\\ before it."""
    source = f"{{{given.source}}}" if given.after or given.source[0] in "[*" else given.source
    return source + " " * given.after.startswith(" ") + escaped(given.after)


def _boxed(text: str, given: Latex | None) -> str:
    if given:
        return _given(given)
    first, *further = map(escaped, _wrapped(text))
    return r"\shortstack[l]{" + r" \\ ".join([first, *further]) + "}" if further else first
