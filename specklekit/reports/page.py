"""Results as tables for the terminal, and as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from specklekit.learning.text.task import TextResult

Table = Sequence[Sequence[str]]


def ladder_table(results: Sequence[TextResult]) -> Table:
    rows = [(name, rung["val_bpc"], rung["test_bpc"]) for name, rung in results[0].ladder.items()]
    for result in results:
        name = "speckle: L={window}, F={features}, depth {depth}, {readout}".format(**result.config)
        rows.append((name, result.val_bpc, result.test_bpc))
    rows.sort(key=lambda row: -row[1])
    return [("bits per character", "validation", "test")] + [(n, f"{v:.3f}", f"{t:.3f}") for n, v, t in rows]


@dataclass(frozen=True)
class Section:
    """A heading and its text, with a figure and a table if it has them."""

    title: str
    text: str
    figure: Figure | None = None
    table: Table = ()
    caption: str = ""
    """What the figure shows, and how to read it."""
    header: bool = False
    """The table's first row names its columns. Otherwise each row's first cell names that row."""
    causes: Sequence[str] = ()
    notes: Sequence[str] = ()

    @property
    def image(self) -> str:
        buffer = io.BytesIO()
        if self.figure:
            self.figure.savefig(buffer, format="png")
        return base64.b64encode(buffer.getvalue()).decode()


def render(title: str, passed: bool, verdict: str, sections: Sequence[Section], record: str, source: str = "") -> str:
    """The page. All text is escaped, and every picture is inside it.

    ``source`` says in a sentence what was measured, and ``record`` is the JSON from which it can be done again.
    """
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader("specklekit.reports"), autoescape=True, trim_blocks=True)
    template = pages.get_template("report.html")
    return template.render(title=title, passed=passed, verdict=verdict, sections=sections, record=record, source=source)
