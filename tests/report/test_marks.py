"""A mark follows its row's name into every view and format."""

from dataclasses import replace

from sdgbench.orchestrator.layout import marks
from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.report.formats import frames
from sdgbench.orchestrator.report.formats.latex import latex
from sdgbench.orchestrator.report.formats.text import plain
from sdgbench.orchestrator.report.sweep_report import compose
from tests.report.support import stored_table
from tests.support import PAIR


def test_a_stored_mark_and_its_note_are_in_every_view(store):
    plan = make_plan([PAIR], seeds=1, only=["source=photo"])
    given = [marks.trained_elsewhere("From mine.pt."), marks.saw_targets("Adapted by Tent.")]
    cells = [replace(cell, marks=given * (cell.row == "CPerb")) for cell in plan.layouts[0].cells]
    table = stored_table(store, replace(plan, layouts=[replace(plan.layouts[0], cells=cells)]), lambda run: 50)
    assert store.layouts()[0].cells == cells

    report = compose(table)
    assert {"statistics", "targets", "selection"} <= {view.view for view in report.views}
    for view in [report.display, *report.views]:
        assert "CPerb§¶" in plain(view)
        assert "§ From mine.pt. ¶ Adapted by Tent." in view.notes
        assert r"CPerb$^{\S \P}$" in latex(view)
    listed = frames.cells_frame([table]).groupby("row")["marks"].first()
    assert listed.to_dict() == {"ERM": "", "CPerb": "trained-elsewhere saw-targets"}
