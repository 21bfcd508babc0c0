"""Any check's result as a title, a table and a figure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from calibration.report import Report
from specklekit.checks import check_of
from specklekit.checks.record import Check
from specklekit.reports.page import Section, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class View:
    check: Check[Any]
    report: Report

    @property
    def title(self) -> str:
        return self.check.title

    @property
    def headline(self) -> str:
        return f"{self.title} {'passed' if self.report.passed else 'FAILED'}"

    @property
    def table(self) -> Table:
        return self.check.table(self.report)

    def draw(self) -> Figure:
        if self.check.figure is None:
            raise ValueError(f"the check {self.check.name!r} has no figure to draw")
        return self.check.figure(self.report)

    def section(self) -> Section:
        """The result as a part of a page."""
        return Section(
            self.title,
            "Passed." if self.report.passed else "Failed. The likeliest cause comes first.",
            figure=self.draw() if self.check.figure else None,
            table=self.table,
            caption=self.check.caption,
            causes=self.report.causes,
            notes=self.report.notes,
        )


def view(report: Report) -> View:
    return View(check_of(report), report)


def plot(report: Report) -> "Figure":
    """Draw the result of any check.

    Parameters
    ----------
    report
        What a check returned, or what `load_calibration` read.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot knows nothing of. Keep it with its ``savefig``.

    Examples
    --------
    >>> import specklekit as sk
    >>> backend = sk.open_backend({"slm": {"shape": [6, 9]}, "camera": {"shape": [32, 32]}})
    >>> len(sk.plot(sk.measure_speckle(backend)).axes)
    3
    """
    return view(report).draw()
