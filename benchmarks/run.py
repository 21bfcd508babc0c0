"""Every speed and memory target, beside its peer in the same run.

python benchmarks/run.py [GROUP ...]
"""

import importlib
import platform
import sys

from measure import Row

from optics.compiled import THREADS

GROUPS = "simulator", "recording", "rig", "calibration", "readouts"


def main() -> int:
    print(f"{platform.platform()}, {THREADS} threads, Python {platform.python_version()}\n")
    print("| Work | specklekit | Beside | Ratio | Target |\n|---|---|---|---|---|")
    rows: list[Row] = []
    for group in sys.argv[1:] or GROUPS:
        for row in importlib.import_module(f"bench_{group}").rows():
            print(row, flush=True)
            rows.append(row)
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
