"""Every feature, timed beside its peer and the machine's limit in the same run. Linux only.

python benchmarks/run.py [GROUP ...]

The peers get an environment of their own, benchmarks/.venv, which the first run makes.
"""

import contextlib
import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

GROUPS = (
    "simulator",
    "recording",
    "rig",
    "calibration",
    "readouts",
    "defaults",
    "reservoirs",
    "learning",
    "layer",
    "commands",
    "text",
)
HERE = Path(__file__).resolve().parent
HOME = HERE / ".venv"
PEERS = "getframes", "reservoirpy", "openwfs", "glfw", "nidaqmx", "PyOpenGL"  # OpenWFS imports the last three
RUNTIME = "onnx", "onnxruntime"  # the other candidate for the integer product
LIGHTONML_NEEDS = "attrs", "numexpr", "pyzmq", "requests", "setuptools<80"


def enter_environment():
    python = HOME / "bin" / "python"
    if not (HOME / "ready").exists():
        venv.create(HOME, with_pip=True, clear=True)
        install = [python, "-m", "pip", "install", "-q"]
        subprocess.run(
            [*install, "-e", f"{HERE.parent}[lab,torch]", "playwright", *RUNTIME, *PEERS, *LIGHTONML_NEEDS], check=True
        )
        subprocess.run([*install, "--no-deps", "lightonml"], check=True)  # its pins are years old
        (HOME / "ready").touch()
    os.execv(python, [python, __file__, *sys.argv[1:]])


def main():
    if unknown := set(sys.argv[1:]) - set(GROUPS):
        sys.exit(f"no group {unknown.pop()!r}: choose from {', '.join(GROUPS)}")
    if Path(sys.prefix).resolve() != HOME:
        enter_environment()
    sys.path.append(str(HERE.parent / "tests"))  # for the browser that shows the lab page
    importlib.import_module("measure")  # resolves the data folder before the working one changes
    names = "numpy", "numba", "scikit-learn", "lightonml", *PEERS[:3]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
    missed = 0
    for group in sys.argv[1:] or GROUPS:
        print(f"\n### {group.capitalize()}\n\n| Work | specklekit | Peer | Limit | Target |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for row in importlib.import_module(f"bench_{group}").rows():
                print(row, flush=True)
                missed += not row.met
    return missed > 0


if __name__ == "__main__":
    sys.exit(main())
