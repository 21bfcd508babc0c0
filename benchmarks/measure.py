"""Timing, and the rows of the table."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(os.environ.get("SPECKLEKIT_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
TEXT8 = DATA / "text8" / "text8_prefix.txt"


@dataclass
class Row:
    work: str
    ours: str
    peer: str = ""
    limit: str = ""
    target: str = ""
    met: bool = True

    def __str__(self):
        target = self.target if self.met else f"{self.target} **missed**"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.limit} | {target} |"


def seconds(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} µs"


def best(work, repeats=3, at_least_s=0.8):
    """The shortest of several runs, after a pause in which the last library's idle threads stop spinning.

    Quick work is repeated for a while, since a virtual machine is slow to hand out memory for the first few runs.
    """
    time.sleep(0.15)
    times, until = [], time.perf_counter() + at_least_s
    while len(times) < repeats or time.perf_counter() < until:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def compare(work, ours, peer=None, limit=None, *, times=None, share=None):
    """``peer`` and ``limit`` are (name, seconds). The usual target is twice the peer's speed."""
    if peer and not (times or share):
        times = 2
    targets = {f"{times}x": peer[1] / ours >= times} if times else {}
    targets |= {f"{share * 100:.0f} %": limit[1] / ours >= share} if share else {}
    return Row(
        work,
        seconds(ours),
        f"{peer[1] / ours:.3g}x {peer[0]}" if peer else "",
        f"{limit[1] / ours * 100:.0f} % of {limit[0]}" if limit else "",
        " or ".join(targets),
        not targets or any(targets.values()),
    )


def product(rows, inner, columns, dtype=np.float32):
    """The bare matrix product, into memory that is there already."""
    a, b, out = (np.ones(shape, dtype) for shape in ((rows, inner), (inner, columns), (rows, columns)))
    return "product", best(lambda: np.matmul(a, b, out=out))


def copy(size):
    """Copying that many bytes into new memory, on one core."""
    return "copy", best(np.ones(size, np.uint8).copy)


def command(*arguments):
    """(seconds, peak gigabytes) of one specklekit command. Linux only."""
    script = (
        "import atexit, specklekit.cli\n"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))\n"
        "specklekit.cli.main()"
    )
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"specklekit {arguments[0]} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began, int(done.stdout.split()[-1]) * 1024e-9
