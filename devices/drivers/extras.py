"""Importing what only some routes need."""

import importlib
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f'this needs an extra ({error}): run pip install "specklekit[{extra}]"') from None
