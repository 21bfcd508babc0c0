"""The command line from start to exit, with peak memory, on small, usual and ten times the usual input."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import tomli_w
from lab_page import COUNT_FRAMES, browser_page, served
from measure import Row, command, seconds

RANDOM = np.random.default_rng(0)
NAMES = map("out{}".format, itertools.count())


def setup(slm, camera, modulation="binary"):
    path = Path(f"{next(NAMES)}.toml")
    path.write_text(tomli_w.dumps({"slm": {"shape": slm, "modulation": modulation}, "camera": {"shape": camera}}))
    return path


def sizes(work, runs, target="", met=lambda peaks: True):
    times, peaks = zip(*(command(*arguments) for arguments in runs), strict=True)
    ours = f"{', '.join(map(seconds, times))}; {', '.join(f'{peak:.2f}' for peak in peaks)} GB"
    return Row(work, ours, target=target, met=met(peaks))


def recordings():
    bench, counts = setup([6, 9], [16, 32]), (1000, 100_000, 1_000_000)
    for n in counts:
        np.save(f"x{n}.npy", patterns := RANDOM.random((n, 6, 9), np.float32) < 0.5)
        np.save(f"y{n}.npy", patterns[:, 0, 0] ^ patterns[:, 0, 1])
    runs = (("acquire", bench, f"x{n}.npy", "-o", f"{n}.h5") for n in counts)
    yield sizes("`acquire`, 1 MB, 100 MB and 1 GB of frames", runs, "flat memory", lambda gb: gb[2] < 1.15 * gb[1])
    yield sizes("`info` on those", (("info", f"{n}.h5") for n in counts))
    yield sizes("`export` to TIFF", (("export", f"{n}.h5", "-o", f"{n}.tif") for n in counts))
    for readout in ("ridge", "logistic"):
        runs = (("fit", f"{n}.h5", "--target", f"y{n}.npy", "--readout", readout, "-o", next(NAMES)) for n in counts)
        yield sizes(f"`fit` on those, {readout}", runs, "under the file's 1 GB", lambda gb: gb[2] < 1)


def tables():
    counts = 300, 20_000, 200_000
    for n in counts:
        x = RANDOM.random((n, 21))
        x[:, -1] = x[:, 0] * x[:, 1]
        np.savetxt(f"{n}.csv", x, "%.6f", ",")
    runs = (("fit", f"{n}.csv", "--target", -1, "-o", f"model{n}.h5") for n in counts)
    yield sizes("`fit`, tables of 300, 20,000 and 200,000 x 20", runs)
    yield sizes("`predict` on those", (("predict", f"model{n}.h5", f"{n}.csv", "-o", next(NAMES)) for n in counts))


def checks():
    benches = [setup([8, 8], shape, "phase") for shape in ([31, 47], [64, 64], [203, 201])]
    yield sizes("`doctor`, 1,457, 4,096 and 40,803 pixels", (("doctor", bench) for bench in benches))
    for check in ("rank", "camera", "speckle", "drift", "matrix", "focus"):
        yield sizes(f"`calibrate {check}` on those", (("calibrate", check, bench) for bench in benches))
    large = [("calibrate", "matrix", setup([32, 32], [128, 128], "phase"))]
    yield sizes("`calibrate matrix`, 1024 → 16,384", large, "2 GB", lambda gb: gb[0] < 2)
    for shape, most in (([480, 640], 1.5), ([1080, 1440], 4)):
        gate = [("calibrate", "rank", setup([6, 9], shape))]
        yield sizes(
            f"`calibrate rank`, {shape[1]} x {shape[0]}", gate, f"{most} GB", lambda gb, most=most: gb[0] < most
        )
    for points in (2, 20):
        plan = {
            "job": "rank",
            "setup": str(benches[1]),
            "seeds": list(range(points)),
            "grid": {"camera.bit_depth": [8]},
        }
        Path(f"sweep{points}.toml").write_text(tomli_w.dumps(plan))
    yield sizes("`sweep`, 2 and 20 rank gates", (("sweep", f"sweep{points}.toml") for points in (2, 20)))


def lab():
    with served(setup([16, 16], [256, 256], "phase")) as address, browser_page(shutil.which("chromium")) as page:
        page.goto(address)
        page.get_by_text("saturated 0.").wait_for()
        rate = page.evaluate(COUNT_FRAMES, 5000) / 5
    return Row("`lab` in headless Chromium, 256 x 256", f"{rate:.0f} frames a second", target="15", met=rate >= 15)


def rows():
    for arguments, limit in ((["--help"], 0.5), (["demo"], 30)):
        took = min(command(*arguments)[0] for _ in range(2))
        yield Row(f"`{arguments[0]}`", seconds(took), target=f"{limit} s", met=took < limit)
    yield from itertools.chain(recordings(), tables(), checks())
    yield lab()
