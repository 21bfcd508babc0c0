import json
import multiprocessing
import os
import shutil
import time
import tracemalloc
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import Plain, bench, random_patterns, small_bench, streamed

import specklekit as sk
from devices.recording.importing import write_recording
from optics.backend import Block
from optics.rows import LazyRows

PATTERNS = random_patterns(5000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


def stored_frames(path):
    with h5py.File(path) as file:
        return file["frames"][: file["count"][()]]


def interrupt(backend, patterns, path, **options):
    def stop(count):
        if count:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sk.record(backend, patterns, path, progress=stop, **options)


def test_plain_h5py_reads_the_documented_layout(path):
    backend = small_bench()
    assert sk.record(backend, PATTERNS * 255, path) == 5000
    with h5py.File(path) as file:
        assert (file["count"][()], file.attrs["format_version"]) == (5000, 2)
        np.testing.assert_array_equal(file["patterns"], PATTERNS)
        assert file["crc32"][77] == zlib.crc32(file["frames"][77].tobytes())
        assert (np.diff(file["timestamps"]) > 0).all()
        again = sk.open_backend(json.loads(file.attrs["setup"]))
        np.testing.assert_array_equal(file["frames"], streamed(again, PATTERNS, series=int(file.attrs["series"])))


def test_a_ramp_survives_in_any_memory_order(path):
    ramps = np.asfortranarray(np.linspace(0, 1, 60).reshape(4, 3, 5))
    echo = Plain(bench(slm={"shape": [3, 5], "modulation": "amplitude"}, camera={"shape": [5, 3], "driver": "ideal"}))
    echo.acquire = lambda patterns: patterns.swapaxes(1, 2)
    sk.record(echo, ramps, path)
    with sk.open_backend(path) as replay:
        np.testing.assert_array_equal(replay.acquire(ramps), ramps.swapaxes(1, 2).astype(np.float32))


def test_a_finished_a_live_and_a_foreign_file_are_never_overwritten(path):
    def second_run(count):
        for resume in (False, True):
            with pytest.raises(ValueError, match="another run"):
                sk.record(small_bench(), PATTERNS, path, resume=resume)

    sk.record(small_bench(), PATTERNS, path, progress=second_run)
    notes = path.with_name("notes.txt")
    notes.write_text("keep me")
    for target, resume, message in ((path, False, "never overwritten"), (notes, True, "not a whole")):
        before = target.read_bytes()
        with pytest.raises(ValueError, match=message):
            sk.record(small_bench(), PATTERNS, target, resume=resume)
        assert target.read_bytes() == before


def test_resuming_under_a_viewer_gives_the_uninterrupted_run_at_the_chosen_exposure(path):
    whole = path.with_name("whole.h5")
    sk.record(small_bench(exposure_s=None), PATTERNS, whole, series=3)
    interrupt(small_bench(exposure_s=None), PATTERNS, path, series=3)
    with h5py.File(path) as viewer:
        assert viewer["count"][()] == 4096
        assert sk.record(small_bench(exposure_s=None), PATTERNS, path, resume=True) == 904
    assert path.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    ("changes", "patterns", "message"),
    [
        ({"seed": 1}, PATTERNS, "seed was 0 and is now 1"),
        ({"camera": {"exposure_s": 1e-5}}, PATTERNS, "camera.exposure_s was 0.001"),
        ({"medium": {"coherence": 0.5}}, PATTERNS, "medium.coherence"),
        ({}, PATTERNS[::-1], "other patterns"),
        ({}, PATTERNS[:-1], "other patterns"),
    ],
)
def test_resuming_another_run_names_what_differs(path, changes, patterns, message):
    interrupt(bench(), PATTERNS, path)
    with pytest.raises(ValueError, match=message):
        sk.record(bench(**changes), patterns, path, resume=True)


def test_each_recording_has_noise_of_its_own_which_its_series_repeats(tmp_path):
    def dark_run(name, **options):
        sk.record(bench(medium={"flux_e_per_s": 0}), PATTERNS[:20], tmp_path / name, **options)
        with sk.Recording(tmp_path / name) as run:
            return run.frames[:], run.series

    first, series = dark_run("first.h5")
    second, _ = dark_run("second.h5")
    assert abs(np.corrcoef((first - first.mean(0)).ravel(), (second - second.mean(0)).ravel())[0, 1]) < 0.03
    np.testing.assert_array_equal(dark_run("again.h5", series=series)[0], first)


def test_a_shuffled_run_is_exposed_in_its_stored_order_and_stored_in_the_given_one(path):
    ideal = bench(camera={"driver": "ideal", "shape": [3, 5]})
    shown = []
    sk.record(Plain(ideal, lambda x: shown.extend(x) or ideal.acquire(x)), PATTERNS, path, shuffle=True, guard=False)
    with sk.Recording(path) as run:
        np.testing.assert_array_equal(shown, PATTERNS[run.order])
        np.testing.assert_array_equal(run.patterns[:], PATTERNS)
        np.testing.assert_array_equal(stored_frames(path), ideal.acquire(PATTERNS))
        assert abs(np.corrcoef(run.order, np.arange(5000))[0, 1]) < 0.07
        assert (np.diff(run.timestamps[run.order]) >= 0).all()


def test_an_unfinished_shuffled_run_offers_no_gaps_and_resumes_to_the_same_bytes(path):
    whole = path.with_name("whole.h5")
    sk.record(small_bench(), PATTERNS, whole, series=3, shuffle=True, probe_every=700)
    interrupt(small_bench(), PATTERNS, path, series=3, shuffle=True, probe_every=700)
    with sk.Recording(path) as run, sk.Recording(whole) as finished:
        assert run.count == finished.order[run.exposed :].min() < 100 < run.exposed < 5000
        np.testing.assert_array_equal(stored_frames(path), finished.frames[: run.count])
        assert not run.damaged().size
        lost = int(finished.order[1000])
        offset = run.offsets()["frames"] + lost * 30
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(30))
    assert sk.record(small_bench(), PATTERNS, path, resume=True) == 5000 - run.exposed + 1
    assert path.read_bytes() == whole.read_bytes()


def test_the_stored_file_of_format_2_opens_and_resumes_in_its_order(path):
    """That file must open in every later release. Never write it again."""
    shutil.copy(Path(__file__).parents[1] / "format2" / "recording_shuffled.h5", path)
    with sk.Recording(path) as run:
        assert (run.planned, run.exposed, run.shuffled, run.series) == (20, 8, True, 5)
        backend, patterns = sk.open_backend(run.description.setup), run.patterns[:]
    assert sk.record(backend, patterns, path, resume=True) == 12
    with sk.Recording(path) as run:
        assert (run.order[:4].tolist(), run.frames[:].sum(), len(run.probes[:])) == ([5, 6, 11, 19], 56874, 4)


def test_a_zeroed_probe_is_damage_and_resuming_mends_it(path):
    sk.record(small_bench(), PATTERNS, path, probe_every=1000)
    with h5py.File(path, "r+") as file:
        good = file["probes"][:]
        file["probes"][5] = 0
    with sk.Recording(path) as run, pytest.raises(ValueError, match="probe before frame 2000 is damaged"):
        run.probes[:]
    assert sk.record(small_bench(), PATTERNS, path, resume=True) == 1
    with sk.Recording(path) as run:
        np.testing.assert_array_equal(run.probes[:].reshape(good.shape), good)


@pytest.mark.parametrize("count", [3, 5000])
def test_nothing_that_is_written_during_a_run_lies_behind_the_frames(path, count):
    sk.record(bench(), PATTERNS[:count], path, probe_every=500)
    with sk.Recording(path) as run:
        offsets = run.offsets()
    assert max(offsets, key=offsets.get) == "frames"


def test_frames_from_elsewhere_become_a_whole_recording_or_none(path):
    frames = small_bench().acquire(PATTERNS)
    lazy = LazyRows(frames.shape, lambda start, stop: frames[start:stop])
    with pytest.raises(ValueError, match="4,999 patterns and 5,000 frames"):
        write_recording(PATTERNS[1:], lazy, path, modulation="binary", bit_depth=12)
    with pytest.raises(ValueError, match="6-bit camera"):
        write_recording(PATTERNS, lazy, path, modulation="binary", bit_depth=6)
    assert not list(path.parent.iterdir())
    assert write_recording(PATTERNS, lazy, path, modulation="binary", bit_depth=12, black_level=20) == 5000
    with sk.open_backend(path) as replay:
        np.testing.assert_array_equal(replay.acquire(PATTERNS[[9, 2]]), frames[[9, 2]])
        about = replay.describe()
    assert (about.medium, about.exposure_s, about.black_level) == (None, None, 20)


def test_a_reader_sees_every_acknowledged_frame_while_the_run_goes_on(path):
    seen = []

    def look(count):
        with sk.Recording(path) as run:
            assert len(run.frames[:]) == len(stored_frames(path)) == count
            seen.append(count)

    sk.record(Plain(small_bench()), PATTERNS[:100], path, progress=look)
    assert len(seen) > 5
    assert seen[-1] == 100


def test_a_zeroed_frame_is_named_and_resuming_mends_only_that_one(path):
    sk.record(small_bench(), PATTERNS, path)
    good = stored_frames(path)
    with h5py.File(path, "r+") as file:
        file["frames"][17] = 0
    with sk.open_backend(path) as replay, pytest.raises(ValueError, match="frame 17 fails its checksum"):
        replay.acquire(PATTERNS)
    assert sk.record(small_bench(), PATTERNS, path, resume=True) == 1
    np.testing.assert_array_equal(stored_frames(path), good)


def test_a_damaged_pattern_is_not_replayed(path):
    sk.record(small_bench(), PATTERNS[:3], path)
    with h5py.File(path, "r+") as file:
        file["patterns"][0] = PATTERNS[1]
    with sk.open_backend(path) as replay, pytest.raises(ValueError, match="patterns fail their checksum"):
        replay.acquire(PATTERNS[1:2])


@pytest.mark.parametrize(
    ("value", "message"),
    [(-5, "-5"), (70000, "70000"), (1.9, "1.9"), (np.nan, "nan"), (np.uint16(4095 << 4), "right by 4 bits")],
)
def test_values_that_the_camera_cannot_give_are_refused_at_the_first_frame(path, value, message):
    with pytest.raises(ValueError, match=message):
        sk.record(Plain(small_bench(), lambda patterns: np.full((len(patterns), 3, 5), value)), PATTERNS, path)
    assert not path.exists()


def test_a_dim_frame_in_the_top_of_its_words_is_refused_too(path):
    dim = bench(camera={"exposure_s": 1e-6})
    with pytest.raises(ValueError, match="right by 4 bits"):
        sk.record(Plain(dim, lambda patterns: dim.acquire(patterns) << 4), PATTERNS, path)


@pytest.mark.parametrize("changes", [{"seed": 1}, {"medium": {"flux_e_per_s": 0}}, None])
def test_a_medium_with_no_identity_is_checked_by_its_speckle(path, changes):
    def unknown(medium=(), seed=0):
        return Plain(bench(medium={"flicker": 0.02} | dict(medium), camera={"exposure_s": 2e-5}, seed=seed))

    interrupt(unknown(), PATTERNS[:50], path)
    if changes is None:
        assert sk.record(unknown(), PATTERNS[:50], path, resume=True) == 49
        return
    with pytest.raises(ValueError, match="medium or the light has changed"):
        sk.record(unknown(**changes), PATTERNS[:50], path, resume=True)


def test_a_stream_that_ends_early_is_a_device_fault(path):
    short = Plain(small_bench())
    short.stream = lambda *arguments, **options: iter([Block(np.zeros((2, 3, 5), np.uint16), np.zeros(2))])
    with pytest.raises(sk.DeviceError, match="after 2 of 5000"):
        sk.record(short, PATTERNS, path)


def test_a_full_disk_or_a_bad_last_pattern_is_refused_before_the_first_frame(path):
    unused = Plain(small_bench(), lambda patterns: pytest.fail("a frame was taken"))
    with pytest.raises(ValueError, match="value 7"):
        sk.record(unused, np.concatenate([PATTERNS, np.full((1, 6, 9), 7)]), path)
    with pytest.raises(ValueError, match="MB free"):
        sk.record(unused, np.broadcast_to(True, (10**13, 6, 9)), path)
    assert not path.exists()


def test_recording_works_on_a_file_system_without_links(path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(type(path), "hardlink_to", refuse)
    sk.record(small_bench(), PATTERNS, path)
    assert len(stored_frames(path)) == 5000


def test_replay_gives_the_kth_exposure_to_the_kth_request(path):
    sk.record(small_bench(), PATTERNS[[0, 1, 0, 0]], path)
    frames = stored_frames(path)
    with sk.open_backend(path) as replay:
        np.testing.assert_array_equal(replay.acquire(PATTERNS[[1, 0]] * 255), frames[[1, 0]])
        with pytest.raises(ValueError, match=r"lacks 2 of the 4 frames.*needs 4 stored exposure.*has 3"):
            replay.acquire(PATTERNS[[0, 0, 0, 9]])
        np.testing.assert_array_equal(replay.acquire(PATTERNS[[0, 0]]), frames[2:])  # the refusal used none up
        assert replay.acquire(PATTERNS[:0]).shape == (0, 3, 5)


def test_truncated_foreign_and_newer_files_are_refused(path):
    sk.record(small_bench(), PATTERNS, path)
    cut, foreign, newer = (path.with_name(name) for name in ("cut.h5", "foreign.h5", "newer.h5"))
    cut.write_bytes(path.read_bytes()[:-1000])
    h5py.File(foreign, "w").close()
    with h5py.File(shutil.copy(path, newer), "r+") as file:
        file.attrs["format_version"] = 3
    for bad, message in ((cut, "truncated"), (foreign, "a file of arrays"), (newer, "upgrade")):
        with pytest.raises(ValueError, match=message):
            sk.open_backend(bad)


def test_recording_and_ridge_take_no_more_memory_for_ten_times_the_frames(tmp_path):
    def peaks(n):
        backend, path = bench(camera={"shape": [16, 32], "exposure_s": 5e-5}), tmp_path / f"{n}.h5"
        patterns = LazyRows((n, 6, 9), lambda start, stop: PATTERNS[np.arange(start, stop) % 5000])
        labels = PATTERNS[np.arange(n) % 5000, 0, 0]
        backend.acquire(PATTERNS)
        tracemalloc.start()
        sk.record(backend, patterns, path)
        recording = tracemalloc.get_traced_memory()[1]
        with sk.Recording(path) as run:
            model = sk.RidgeReadout().fit(run.frames, labels)
            assert model.score(run.frames, labels) > 0.8
        fitting = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([recording, fitting])

    sk.RidgeReadout()
    assert (peaks(170_000) < 1.3 * peaks(17_000)).all()


def record_until_killed(path, acknowledged, began):
    backend = small_bench()

    def one_at_a_time(patterns, start=0, series=0):
        for block in backend.stream(patterns, start, series):
            yield from (Block(block.frames[i : i + 1], block.timestamps[i : i + 1]) for i in range(len(block.frames)))

    slow = Plain(backend)
    slow.stream, slow.describe = one_at_a_time, backend.describe
    began.release()
    sk.record(slow, PATTERNS, path, resume=True, series=0, progress=lambda count: setattr(acknowledged, "value", count))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork to start 200 writers quickly")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_200_random_kills_lose_no_acknowledged_frame(tmp_path):
    context, generator = multiprocessing.get_context("fork"), np.random.default_rng(0)
    wanted, midway, files = streamed(small_bench(), PATTERNS), 0, 0
    sk.record(small_bench(), PATTERNS[:1], tmp_path / "warm.h5")
    for _ in range(200):
        path, acknowledged, began = tmp_path / f"{files}.h5", context.RawValue("q", 0), context.Semaphore(0)
        writer = context.Process(target=record_until_killed, args=(path, acknowledged, began))
        writer.start()
        assert began.acquire(timeout=30)
        target, deadline = generator.integers(-1000, 5000), time.monotonic() + 30  # below 0: while it sets up
        while acknowledged.value < target and writer.is_alive() and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(generator.uniform(0, 0.015))
        writer.kill()
        writer.join()
        assert writer.exitcode in (0, -9)
        frames = stored_frames(path) if path.exists() else wanted[:0]
        assert len(frames) >= acknowledged.value
        np.testing.assert_array_equal(frames, wanted[: len(frames)])
        midway += 0 < len(frames) < 5000
        files += len(frames) == 5000 or generator.random() < 0.5  # otherwise the next writer resumes this file
    assert midway > 50
