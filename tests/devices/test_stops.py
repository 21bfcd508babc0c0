"""Stops leave nothing behind, and a recording can be shared."""

import errno
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from support import bench, random_patterns, setup, small_bench, write_setup

import specklekit as sk
from devices import storage
from specklekit.studies.demo import run_demo

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and a limit on the size of files"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
PATTERNS = random_patterns(600)


@pytest.fixture
def path(tmp_path):
    sk.record(small_bench(), PATTERNS, tmp_path / "run.h5")
    return tmp_path / "run.h5"


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def reads_are_right(run, frames, seed):
    rows = np.random.default_rng(seed).integers(0, 600, 800).tolist()
    return all((run.frames[row] == frames[row]).all() and (run.patterns[row] == PATTERNS[row]).all() for row in rows)


def test_forked_and_threaded_readers_get_right_rows(path):
    context = multiprocessing.get_context("fork")
    with sk.Recording(path) as run:
        frames = run.frames[:]

        def child(seed):
            os._exit(0 if reads_are_right(run, frames, seed) else 1)

        children = [context.Process(target=child, args=(seed,)) for seed in range(4)]
        for process in children:
            process.start()
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(lambda seed: reads_are_right(run, frames, seed), range(3)))
        for process in children:
            process.join()
    assert [process.exitcode for process in children] == [0] * 4


def test_a_forked_reader_does_not_move_its_parents_position_in_the_file(path):
    with sk.Recording(path) as run:
        handle = run._file._handle
        position = handle.tell()
        child = multiprocessing.get_context("fork").Process(target=lambda: run.frames[300:600])
        child.start()
        child.join()
        assert (child.exitcode, handle.tell()) == (0, position)


def test_frames_can_be_pickled_and_cross_validated(path):
    from sklearn.model_selection import cross_val_score

    labels = PATTERNS[:, 0, 0]
    with sk.Recording(path) as run:
        frames, pickled = run.frames[:], pickle.dumps(run.frames)
        scores = cross_val_score(sk.RidgeReadout(), run.frames, labels, cv=3, error_score="raise")
    np.testing.assert_array_equal(scores, cross_val_score(sk.RidgeReadout(), frames, labels, cv=3))
    np.testing.assert_array_equal(pickle.loads(pickled)[[5, 2]], frames[[5, 2]])
    with pytest.raises(ValueError, match="closed"):
        run.frames[:2]


def test_threads_on_one_replay_never_get_the_same_frame(tmp_path):
    sk.record(bench(camera={"shape": [4, 8]}), PATTERNS[[0] * 2400] & PATTERNS[1] & PATTERNS[2], tmp_path / "same.h5")

    class SlowCounter(Counter):
        def update(self, *counts):
            time.sleep(0.001)  # other threads get in between choosing the frames and noting them as used
            super().update(*counts)

    with sk.open_backend(tmp_path / "same.h5") as replay, ThreadPoolExecutor(4) as pool:
        replay._used = SlowCounter()
        patterns = replay.recording.patterns[:20]
        frames = np.concatenate(list(pool.map(lambda _: replay.acquire(patterns), range(120))))
    assert len(np.unique(frames, axis=0)) == 2400


def with_a_full_disk(limit, work):
    """The error that ``work`` ends with in a child that may write no file beyond ``limit`` bytes."""
    import resource

    def child(pipe):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            work()
            pipe.send(None)
        except OSError as error:
            pipe.send((error.errno, Path(error.filename).name))

    context = multiprocessing.get_context("fork")
    here, there = context.Pipe()
    process = context.Process(target=child, args=(there,))
    process.start()
    process.join()
    assert process.exitcode == 0
    return here.recv()


@pytest.mark.parametrize("name", ["copy.h5", "copy.tif", "copy.npz", "new.h5"])
def test_a_disk_that_fills_at_any_point_is_one_error_and_leaves_nothing(path, name):
    target = path.with_name(name)

    def work():
        return sk.record(small_bench(), PATTERNS, target, series=0) if name == "new.h5" else sk.export(path, target)

    before = names(path.parent)
    work()
    size = target.stat().st_size
    for made in set(names(path.parent)) - set(before):
        (path.parent / made).unlink()
    for limit in (1, 700, size // 3, size // 2, size - 30):
        error_number, named = with_a_full_disk(limit, work)
        assert error_number in (errno.EFBIG, None)  # NumPy gives no number
        assert (named, names(path.parent)) == (name, before)


def test_a_small_array_that_numpy_cuts_short_without_a_word_is_not_published(tmp_path):
    def work():
        with storage.new_file(tmp_path / "small.npy") as draft, draft.open("wb") as file:
            np.save(file, np.zeros(200))

    assert with_a_full_disk(1024, work)[1] == "small.npy"
    assert names(tmp_path) == []


def test_a_demo_that_fills_the_disk_leaves_no_folder(tmp_path):
    assert with_a_full_disk(5000, lambda: run_demo(tmp_path / "demo", print)) == (errno.EFBIG, "gate.h5")
    assert names(tmp_path) == []


def start(folder, *arguments, before="true"):
    command = ["sh", "-c", f'{before}; exec "$@"', "sh", sys.executable, "-m", "specklekit", *arguments]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, start_new_session=True)


def test_a_full_disk_is_one_line_and_exit_status_2(path):
    before = names(path.parent)
    process = start(path.parent, "export", "run.h5", "-o", "copy.h5", before="ulimit -f 8")
    assert process.communicate()[1] == "error: copy.h5: File too large\n"
    assert (process.returncode, names(path.parent)) == (2, before)


def test_a_dead_draft_is_cleared_by_the_next_writer_and_a_live_one_is_not(tmp_path):
    def die_while_writing():
        with storage.new_file(tmp_path / "dead"):
            os.kill(os.getpid(), signal.SIGKILL)

    child = multiprocessing.get_context("fork").Process(target=die_while_writing)
    child.start()
    child.join()
    assert len(names(tmp_path)) == 2
    with storage.new_file(tmp_path / "live") as draft:
        draft.write_text("whole")
        storage.write_text(tmp_path / "other", "text")
    assert names(tmp_path) == ["live", "other"]
    assert (tmp_path / "live").read_text() == "whole"


def test_replacing_keeps_the_old_file_until_the_new_one_is_whole(tmp_path):
    storage.write_text(tmp_path / "ours", "old")
    with pytest.raises(KeyboardInterrupt), storage.new_file(tmp_path / "ours", replace=True) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_read_only_folder_is_found_before_the_work(tmp_path, monkeypatch):
    def refuse(**options):
        raise PermissionError(errno.EACCES, "Permission denied")  # as root, no folder's mode would refuse

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    unused = small_bench()
    plan = {"job": "rank", "setup": setup(), "grid": {"window": [1]}}
    for work in (lambda: sk.record(unused, PATTERNS, tmp_path / "run.h5"), lambda: sk.sweep(plan, tmp_path / "out")):
        with pytest.raises(ValueError, match=r"cannot write into the folder .*Permission denied"):
            work()
    assert names(tmp_path) == []


def test_sigterm_to_a_sweep_leaves_no_worker_and_no_draft(tmp_path):
    write_setup(tmp_path / "setup.toml", setup())
    plan = {"job": "rank", "setup": "setup.toml", "seeds": list(range(500)), "grid": {"window": [2]}}
    (tmp_path / "plan.toml").write_text(tomli_w.dumps(plan))
    with start(tmp_path, "sweep", "plan.toml", "--workers", "2") as process:
        try:
            next(line for line in process.stderr if line.startswith("1 of"))
            process.terminate()
            said = process.communicate(timeout=100)[1]  # the pipe ends only with the last process that holds it
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 128 + signal.SIGTERM
    assert "Traceback" not in said and "Warning" not in said
    assert not list(tmp_path.rglob(".specklekit-*"))
