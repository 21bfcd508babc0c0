import csv
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
import tomli_w
from support import bright, setup

import specklekit as sk
from specklekit.studies import points, store

GATE = {
    "job": "rank",
    "setup": setup(camera={"shape": [8, 16]}),
    "seeds": [0, 1],
    "settings": {"alphabet": 5},
    "grid": {"medium": {"coherence": [0.0, 1.0]}},
}
RELEASED_NAME = "29a54952c0e548d111f1"  # of the point at window 1 and seed 0, in format 1


def figures(rows):
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_sweep_gives_what_single_runs_give_as_a_table_and_a_plot(cli, tmp_path):
    (tmp_path / "gate.toml").write_text(tomli_w.dumps(GATE))
    assert "medium.coherence" in cli("sweep", "gate.toml", "--workers", 1).stdout
    rows = list(csv.DictReader((tmp_path / "gate" / "sweep.csv").read_text().splitlines()))
    assert [row["rank"] for row in rows] == ["9", "9", "25", "25"]
    alone = sk.check_rank(sk.open_backend(GATE["setup"], seed=1), alphabet=5)
    assert float(rows[3]["condition_number"]) == pytest.approx(alone.condition_number)
    assert (tmp_path / "gate" / "sweep.png").read_bytes().startswith(b"\x89PNG")


def test_only_new_or_changed_points_are_run(tmp_path, monkeypatch):
    ran, run = [], points.Point.run
    monkeypatch.setattr(points.Point, "run", lambda point: ran.append(point) or run(point))
    plan = GATE | {"job": "forecast", "seeds": [0], "settings": {"series": str(tmp_path / "wave.npy")}}
    for frequency, leaks, total in ((0.1, [1.0], 1), (0.1, [0.5, 1], 2), (0.2, [1.0], 3)):
        np.save(tmp_path / "wave.npy", np.sin(frequency * np.arange(600)))
        assert len(sk.sweep(plan | {"grid": {"leak": leaks}}, tmp_path / "out", workers=1).rows) == len(leaks)
        assert len(ran) == total


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"job": "rnk"}, "job must be one of"),
        ({"grid": {"windw": [1]}}, "did you mean 'window'"),
        ({"grid": {"camera.bit_depth": [8, 99]}}, "bit_depth"),
        ({"grid": {"window": 2}}, "list of values"),
        ({"grid": {"window": list(range(1000)), "alphabet": list(range(1000))}}, "limit"),
        ({"setup": None, "grid": {"window": [1]}}, "needs a set-up"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_point(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        sk.sweep(GATE | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_refused_point_spares_the_others_and_a_foreign_folder_is_left_alone(tmp_path):
    good, bad = sk.sweep(GATE | {"seeds": [0], "grid": {"window": [2, 11]}}, tmp_path / "out", workers=1).rows
    assert good["rank"] == 25
    assert "needs 55 binary segments" in bad["error"]
    with pytest.raises(ValueError, match="never overwritten"):
        sk.sweep(GATE, tmp_path)


def test_an_edited_table_is_kept_and_an_untouched_one_is_replaced(tmp_path):
    plan = GATE | {"seeds": [0]}
    sk.sweep(plan, tmp_path, workers=1)
    assert sk.sweep(GATE, tmp_path, workers=1).table_path == tmp_path / "sweep.csv"
    edited = (tmp_path / "sweep.csv").read_text() + "my note"
    (tmp_path / "sweep.csv").write_text(edited)
    for _ in range(2):
        assert sk.sweep(plan, tmp_path, workers=1).table_path == tmp_path / "sweep-2.csv"
    assert (tmp_path / "sweep.csv").read_text() == edited
    assert len((tmp_path / "sweep-2.csv").read_text().splitlines()) == 3


def test_points_of_an_earlier_release_are_read_whole_or_run_again_but_never_mixed(tmp_path):
    plan = GATE | {"seeds": [0], "grid": {"window": [1]}}
    (tmp_path / "points").mkdir()
    (tmp_path / "points" / f"{RELEASED_NAME}.json").write_text(json.dumps({"result": {"rank": 4}}))
    said = []
    assert [row["rank"] for row in sk.sweep(plan, tmp_path, workers=1, say=said.append).rows] == [4]
    more = plan | {"grid": {"window": [1, 2]}}
    assert [row["rank"] for row in sk.sweep(more, tmp_path, workers=1, say=said.append).rows] == [5, 25]
    assert sum("earlier release" in line for line in said) == 2


def test_a_fit_sweep_finds_its_files_from_its_own_folder_and_notices_new_targets(tmp_path):
    inputs = np.random.default_rng(0).random((200, 2))
    np.savez(tmp_path / "data.npz", inputs=inputs, other=inputs[::-1])
    settings = {"data": "data.npz:inputs", "target": "y.npy"}
    (tmp_path / "plan.toml").write_text(tomli_w.dumps({"job": "fit", "settings": settings, "grid": {"features": [32]}}))
    scores = []
    for targets in (inputs.sum(axis=1), np.random.default_rng(1).random(200)):
        np.save(tmp_path / "y.npy", targets)
        scores.append(sk.sweep(tmp_path / "plan.toml", tmp_path / "out", workers=1).rows[0]["score"])
    assert scores[0] > 0.9 > 0.2 > scores[1]


def test_workers_load_the_users_plugin(cli, tmp_path):
    (tmp_path / "own.py").write_text(
        "import specklekit as sk\n"
        "from optics.media.models import MEDIA\n"
        "class Own(MEDIA['gaussian']): pass\n"
        "sk.register_medium('own', Own)\n"
    )
    plan = GATE | {"seeds": [0], "grid": {"medium": {"model": ["own"]}}}
    (tmp_path / "gate.toml").write_text(tomli_w.dumps(plan))
    done = cli("sweep", "gate.toml", "--workers", 2, "--plugin", "own.py", "--json")
    assert json.loads(done.stdout)["rows"][0]["rank"] == 25


def test_a_physical_rig_never_reaches_a_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_on_cluster", None)
    with sk.emulate(bright(lag_frames=0, exposure_s=1e-3)) as (rig, _):
        plan = GATE | {"setup": rig, "seeds": [0], "grid": {"window": [1, 2]}}
        assert [row["rank"] for row in sk.sweep(plan, tmp_path, scheduler="unused").rows] == [5, 25]


def test_a_cluster_that_loses_a_worker_gives_what_a_killed_and_resumed_local_sweep_gives(tmp_path):
    pytest.importorskip("distributed")
    words = np.random.default_rng(0).choice(["light", "mixes", "in", "a", "medium", "and", "speckles"], 5000)
    (tmp_path / "corpus.txt").write_text(" ".join(words))
    plan = {"job": "text", "seeds": [0, 1, 2], "settings": {"corpus": "corpus.txt", "features": 256}}
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(plan | {"grid": {"window": [2, 3, 4], "depth": [1, 2]}}))
    with ExitStack() as running:

        def start(*command):
            process = subprocess.Popen(
                [sys.executable, "-m", *command], cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
            )
            running.enter_context(process)
            running.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
            return process

        def sweep_killing(victim, out, *options):
            process = start("specklekit", "sweep", "plan.toml", "--out", out, "--json", *options)
            wait_for(lambda: len(list((tmp_path / out).glob("points/*.json"))) >= 2)
            os.killpg((victim or process).pid, signal.SIGKILL)
            assert len(list((tmp_path / out).glob("points/*.json"))) < 18
            return process.communicate(timeout=200)[0]

        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        start("dask", "scheduler", *local, "--port", "0", "--scheduler-file", "dask.json")
        wait_for(lambda: (tmp_path / "dask.json").exists() and (tmp_path / "dask.json").read_text().endswith("}"))
        address = json.loads((tmp_path / "dask.json").read_text())["address"]
        workers = [start("dask", "worker", address, *local, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        remote = json.loads(sweep_killing(workers[0], "remote", "--scheduler", address))["rows"]
        sweep_killing(None, "local")
    assert figures(remote) == figures(sk.sweep(tmp_path / "plan.toml", tmp_path / "local").rows)
    assert len({row["val_bpc"] for row in remote}) == 18
