"""Results as tables for the terminal, and as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from calibration.rank import RankReport
    from specklekit.text import TextResult

Table = Sequence[Sequence[str]]


def rank_table(report: "RankReport") -> Table:
    ideal = f"ideal medium {report.ideal_condition_number:.1f}, limit {report.condition_limit:.0f}"
    found = "" if report.rank >= report.expected_rank else f" over the {report.rank} directions found"
    exposure = f" in {report.exposure_s * 1e3:.3g} ms" if report.exposure_s else ""
    return [
        ("rank", f"{report.rank} of {report.expected_rank}"),
        ("condition number", f"{report.condition_number:.1f}{found} ({ideal})" if report.rank else "none"),
        ("margin", f"{report.margin:,.2f} times the noise floor"),
        ("pixels kept", f"{report.pixels_kept} of {report.pixels} ({report.saturated_fraction:.3%} of values clipped)"),
        ("mean level", f"{report.mean_level:.4g} above black{exposure}"),
        ("laser flicker", f"{report.flicker:.1%}"),
    ]


def ladder_table(results: "Sequence[TextResult]") -> Table:
    rows = [(name, rung["val_bpc"], rung["test_bpc"]) for name, rung in results[0].ladder.items()]
    for result in results:
        name = "speckle: L={window}, F={features}, depth {depth}, {readout}".format(**result.config)
        rows.append((name, result.val_bpc, result.test_bpc))
    rows.sort(key=lambda row: -row[1])
    return [("bits per character", "validation", "test")] + [(n, f"{v:.3f}", f"{t:.3f}") for n, v, t in rows]


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    figure: "Figure | None" = None
    table: Table = ()

    @property
    def image(self) -> str:
        buffer = io.BytesIO()
        if self.figure:
            self.figure.savefig(buffer, format="png")
        return base64.b64encode(buffer.getvalue()).decode()


def render(title: str, passed: bool, verdict: str, sections: Sequence[Section], record: str) -> str:
    """The page. All text is escaped, and every picture is inside it."""
    import jinja2

    pages = jinja2.Environment(loader=jinja2.PackageLoader("specklekit"), autoescape=True, trim_blocks=True)
    template = pages.get_template("report.html")
    return template.render(title=title, passed=passed, verdict=verdict, sections=sections, record=record)
