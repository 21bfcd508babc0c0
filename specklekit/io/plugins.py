"""A lab's own media, drivers and checks, from a Python file that the user names. No data file can name one."""

import hashlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path

loaded: list[Path] = []
"""The files so far, for worker processes to load too."""


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file that calls `register_medium`, `register_driver` or `register_check`, as ``--plugin`` does.

    Parameters
    ----------
    path
        The .py file. It runs once in a process, however often it is named.
    """
    file = Path(path).resolve()
    if file in loaded:
        return
    name = "specklekit_plugin_" + hashlib.sha256(os.fsencode(file)).hexdigest()[:12]
    spec = importlib.util.spec_from_file_location(name, file)
    if not file.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"the plug-in {path} must be a Python file that exists")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module  # dataclasses and pydantic look a class's module up there
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # it is the user's code
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f" in line {lines[-1]}" if lines else ""
        raise ValueError(f"the plug-in {path} failed{place}: {type(error).__name__}: {error}") from error
    loaded.append(file)
