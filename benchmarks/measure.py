"""Timing, and the rows of the table."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("SPECKLEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Row:
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def __str__(self):
        target = self.target if self.met else f"{self.target} MISSED"
        return f"| {self.work} | {self.ours} | {self.beside} | {self.ratio} | {target} |"


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} µs"


def best(work, repeats=5):
    """The shortest of several runs, after a pause in which the last library's idle threads stop spinning."""
    time.sleep(0.3)
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def versus(work, ours, peer, theirs, target=None):
    met = target is None or theirs / ours >= target
    return Row(work, seconds(ours), f"{peer}: {seconds(theirs)}", f"{theirs / ours:.3g}", f"{target or ''}", met)


def command(*arguments):
    """(seconds, peak gigabytes) of one specklekit command. Linux only."""
    script = (
        "import atexit, specklekit.cli\n"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))\n"
        "specklekit.cli.main()"
    )
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - began, int(done.stdout.split()[-1]) * 1024e-9
