"""Importing what only some routes need, and calling other people's libraries."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any

from devices.errors import DeviceError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f'this needs an extra ({error}): run pip install "specklekit[{extra}]"') from None


@contextmanager
def faults_of(device: str) -> Iterator[None]:
    """Turn whatever a maker's library raises into a one-line `DeviceError`."""
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise DeviceError(f"{device} failed: {reason}") from error


def printing_to_stderr() -> AbstractContextManager[object]:
    """For a library that prints as it opens a device. Standard output is kept for results, such as ``--json``."""
    return redirect_stdout(sys.stderr)
