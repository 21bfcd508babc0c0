"""Computing with scattered light: simulate a set-up, record it, verify its rank, train readouts."""

import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING


def _refuse_shadows() -> None:
    home = Path(__file__).resolve().parents[1]
    for name in ("optics", "devices", "readout", "calibration"):
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != home / name / "__init__.py":
            message = f"{spec.origin} hides specklekit's own package {name!r}: rename or move that file"
            if Path(sys.argv[0]).stem == "specklekit" or sys.orig_argv[1:3] == ["-m", "specklekit"]:
                print(f"error: {message}", file=sys.stderr)
                raise SystemExit(2)
            raise ImportError(message)


_refuse_shadows()

if TYPE_CHECKING:
    from specklekit.api import *  # noqa: F403
    from specklekit.api_sklearn import *  # noqa: F403
else:  # the public names load on first use, which keeps the command line quick
    _HOMES = "specklekit.api", "specklekit.api_sklearn"

    def __dir__() -> list[str]:
        return [name for home in map(importlib.import_module, _HOMES) for name in home.__all__]

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return __dir__()
        internal = name.startswith("_") or importlib.util.find_spec(f"specklekit.{name}")
        for home in map(importlib.import_module, () if internal else _HOMES):
            if name in home.__all__:
                return getattr(home, name)
        raise AttributeError(f"module 'specklekit' has no attribute {name!r}")
