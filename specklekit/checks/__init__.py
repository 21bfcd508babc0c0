"""Every check, by its name. A new one is a file in this folder that defines ``CHECK``, and a line in `_OURS`.

The files load on first use, so that a command pays only for the check that it runs.
"""

import functools
import importlib
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from optics.registry import Registry

if TYPE_CHECKING:
    from calibration.report import Report
    from specklekit.checks.record import Check

# In the order in which `calibrate all` runs them.
_OURS = (
    "camera",
    "speckle",
    "drift",
    "rank",
    "greys",
    "matrix",
    "matrix_spectrum",
    "focus",
)
# A check's name becomes a command, a file name and a key of the survey's JSON, where these are taken.
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
_RESERVED = "all", "diagnosis", "passed", "report", "result", "setup", "skipped", "source", "twin", "versions"


def _load(name: str) -> Check[Any]:
    check: Check[Any] = importlib.import_module(f"specklekit.checks.{name}").CHECK
    return check


_loaders = Registry[Callable[[], "Check[Any]"]]("check", {name: functools.partial(_load, name) for name in _OURS})
_names_by_report: dict[type, str] = {}  # a result finds its check by its class


def register_check(check: "Check[Any]") -> None:
    """Add a check of your own.

    It then runs as ``specklekit calibrate NAME`` and in `calibrate_all`, and its results can be stored, loaded and
    plotted. Call this in a file that ``--plugin`` names, or in a module of the entry-point group
    ``specklekit.plugins``.

    Parameters
    ----------
    check
        The record of the check. One that was added before under the same name is replaced.
    """
    name = check.name.lower()
    if not _NAME.fullmatch(name) or name in _RESERVED:
        raise ValueError(
            f"a check cannot be called {check.name!r}: use letters, digits, - and _, and none of {', '.join(_RESERVED)}"
        )
    is_ours = check.report.__module__.startswith("calibration.")
    if name not in _loaders.built_in and (is_ours or _names_by_report.setdefault(check.report, name) != name):
        raise ValueError(f"the check {check.name!r} needs a class of its own for its result, derived from Report")
    _loaders.add(name, lambda: check)


def check_named(name: str) -> Check[Any]:
    return _loaders[name]()


def all_checks() -> dict[str, Check[Any]]:
    """Ours first, and then those of plug-ins."""
    return {name: load() for name, load in _loaders.all().items()}


def added_checks() -> dict[str, Check[Any]]:
    """Those of plug-ins alone."""
    return {name: load() for name, load in _loaders.all().items() if name not in _loaders.built_in}


def each_check() -> Iterator[Check[Any]]:
    """As `all_checks`, for a search that can stop before the rest are loaded."""
    for load in _loaders.built_in.values():
        yield load()
    yield from added_checks().values()


def check_of(report: Report) -> Check[Any]:
    """The check that gave this result."""
    for check in each_check():
        if type(report) is check.report:
            return check
    raise ValueError(f"{type(report).__name__} is not the result of a registered check")
