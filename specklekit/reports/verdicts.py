"""Names that `specklekit.checks.views` replaces, for callers that have yet to move to it."""

from typing import Any

from specklekit.checks import views
from specklekit.checks.views import plot as plot


def view(report: Any) -> tuple[Any, Any, Any]:
    seen = views.view(report)
    return seen.title, seen.table, seen.draw


def rank_table(report: Any) -> Any:
    return views.view(report).table
