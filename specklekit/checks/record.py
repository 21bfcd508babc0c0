"""All that the commands, the survey, the reports and the stored files need to know of a check."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from calibration.diagnosis import Diagnosis, diagnose
from calibration.report import Report
from optics.bench import Bench
from optics.description import EVERYTHING
from specklekit.reports.page import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(eq=False)
class Inspection:
    """What a check is given to work with.

    Attributes
    ----------
    bench
        The `Bench` to measure.
    reports
        The results so far by the name of their check, when several checks run in turn.
    progress
        Takes a line of text that says what is being done.
    diagnosis
        The bench's `Diagnosis`, with its real ceiling, its bad pixels and an exposure that suits it. It is made when
        it is first asked for, and then shared by all checks.
    """

    bench: Bench
    reports: dict[str, Report] = field(default_factory=dict)
    progress: Callable[[str], object] = lambda message: None

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.bench)


def plain_table(report: Report) -> Table:
    """A row for each of the result's own fields that is not an array."""
    common = {"passed", *(each.name for each in dataclasses.fields(Report))}
    rows = []
    for name, value in report.summary().items():
        if name not in common:
            text = shown(value, "{:.4g}" if isinstance(value, float) else "{}")
            rows.append((name.replace("_", " "), text))
    return rows


def shown(value: object, form: str, otherwise: str = "not measured") -> str:
    """A figure for a table, or the words for one that is None."""
    return otherwise if value is None else form.format(value)


@dataclass(frozen=True, kw_only=True)
class Check[Result: Report]:
    """The record of one check, for `register_check`.

    Attributes
    ----------
    name
        The word after ``specklekit calibrate``.
    title
        The heading of its result.
    report
        The class of its result: a frozen dataclass that derives from `Report`. Its fields may be numbers, text, None,
        tuples of those, and NumPy arrays.
    measure
        Takes an `Inspection` and returns the result. It raises `NotApplicable` if the bench cannot have this check.
        None keeps the check out of `calibrate_all`.
    table
        Takes the result and returns rows of (name, text). By default there is a row for each field.
    figure
        Takes the result and returns a matplotlib figure. None if there is nothing to draw.
    caption
        What the figure shows.
    depends_on
        The fields of `Description` that must be unchanged for a stored result to hold. By default, all of them.
        With "medium" among them, a physical medium must also give the same frames as it did.
    simulated_keys
        With "physics" among those fields: the beginnings of the simulator's keys that count, such as ``"camera."``.
        By default, all keys do.
    """

    name: str
    title: str
    report: type[Result]
    measure: Callable[[Inspection], Result] | None
    table: Callable[[Result], Table] = plain_table
    figure: Callable[[Result], "Figure"] | None = None
    caption: str = ""
    depends_on: tuple[str, ...] = EVERYTHING
    simulated_keys: tuple[str, ...] = ("",)

    def __post_init__(self) -> None:
        if not (isinstance(self.report, type) and issubclass(self.report, Report)):
            raise ValueError(f"the report of the check {self.name!r} must be a dataclass that derives from Report")
        if "witness" in {each.name for each in dataclasses.fields(self.report)}:
            raise ValueError(
                f"the report of the check {self.name!r} cannot have a field 'witness': files use that name"
            )
        if unknown := set(self.depends_on) - set(EVERYTHING):
            raise ValueError(f"a check can depend on {', '.join(EVERYTHING)}, but not on {', '.join(sorted(unknown))}")

    def run(self, inspection: Inspection) -> Result:
        """Measure, and see that the result is of the promised class."""
        if self.measure is None:
            raise ValueError(f"the check {self.name!r} has nothing to measure with")
        result = self.measure(inspection)
        if type(result) is not self.report:
            raise ValueError(f"the check {self.name!r} returned {type(result).__name__}, not {self.report.__name__}")
        return result
