"""Drift: its time against the simulator's law, and the medium told apart from the laser and from damage."""

import numpy as np
import pytest
from flawed_bench import AdjustableBench, FlawedBench
from support import Plain, bench, random_patterns

import specklekit as sk
from calibration.causes import name_of
from calibration.drift import series_drift


def auto(medium=(), **camera):
    return bench(medium=medium, camera={"exposure_s": None} | camera)


def names(report):
    return [name_of(text) for text in report.causes]


def series(count=100, **flaws):
    """Frames of one pattern, a millisecond apart, with a black level of 20."""
    return FlawedBench(**{"segment_e": 40} | flaws).acquire(random_patterns(1).repeat(count, axis=0))


@pytest.mark.parametrize(
    ("medium", "passed"),
    [
        ({"decorrelation_s": 0.5, "flicker": 0.02}, False),
        ({"decorrelation_s": 3000, "flicker": 0.005}, True),
        ({"decorrelation_s": 20, "flicker": 0.01, "halo_radius": 0.8}, False),
    ],
)
def test_drift_gives_the_decorrelation_time_and_the_flicker(medium, passed):
    report = sk.measure_drift(auto(medium))
    assert (report.decorrelation_s, report.flicker) == pytest.approx(
        (medium["decorrelation_s"], medium["flicker"]), rel=0.05
    )
    assert names(report) == ([] if passed else ["drift"])


def test_an_exponential_decay_has_its_time_too():
    report = series_drift(series(400, decorrelation_s=0.1), 1e-3, 20)
    assert report.decorrelation_s == pytest.approx(0.1, rel=0.1)
    assert report.steady_s is None  # 5 ms, which frames 1 ms apart would put 20 % off


def test_a_change_that_is_too_fast_for_the_frames_fails_without_a_time():
    report = sk.measure_drift(auto({"decorrelation_s": 0.03}, frame_time_s=0.01, shape=[16, 32]))
    assert (names(report)[0], report.decorrelation_s, report.steady_s) == ("drift", None, None)


def test_a_still_medium_has_no_decorrelation_time():
    report = sk.measure_drift(Plain(bench(camera={"exposure_s": 5e-5})), duration_s=0.3)
    assert (report.passed, report.decorrelation_s) == (True, None)
    assert report.final_correlation == pytest.approx(1, abs=0.005)
    assert report.duration_s >= 0.3


def test_a_late_camera_and_a_black_frame_are_not_drift():
    backend = AdjustableBench(frame_shape=(16, 32), lag=1, black_frames=range(300, 9000, 401))
    report = sk.measure_drift(backend, duration_s=0.2)
    assert report.passed, report.causes
    assert report.final_correlation == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("camera", [{}, {"offset_pattern": 3, "black_level": 20}])
def test_darkness_is_not_stillness(camera):
    report = sk.measure_drift(auto({"flux_e_per_s": 0}, **camera))
    assert "too dim" in names(report)
    assert (report.duration_s, report.final_correlation, report.flicker) == (None, None, None)
    assert len(sk.plot(report).axes) == 1


@pytest.mark.parametrize("fade_s", [1, 1000])
def test_a_fading_laser_fails_and_is_not_called_drift(fade_s):
    report = sk.measure_drift(auto({"fade_s": fade_s}))
    assert names(report) == ["unsteady"]
    assert "fading light" in report.causes[0]


def test_a_laser_that_dies_or_fades_in_a_series_is_named():
    faded = series_drift(series(fade_s=0.11), 1e-3, 20)
    assert (names(faded), faded.moved_from_frame) == (["unsteady"], None)
    assert faded.final_power == pytest.approx(0.41, abs=0.01)
    dead = series_drift(np.concatenate([series(60), series(40, segment_e=0)]), 1e-3, 20)
    assert (names(dead), dead.moved_from_frame) == (["too dim"], None)
    assert "by frame 60" in dead.causes[0]


@pytest.mark.parametrize("spoilt", [np.s_[0:2], np.s_[40:42], np.s_[41], np.s_[40, 10:20], np.s_[98:]], ids=str)
@pytest.mark.parametrize("black", [20, 0])
def test_zeroed_frames_are_damage_and_not_motion(spoilt, black):
    frames = series(black=black)
    frames[spoilt] = 0
    report = series_drift(frames, 1e-3, black)
    could_be_darkness = black == 0 and spoilt == np.s_[98:]
    assert names(report) == ["too dim" if could_be_darkness else "bad frames"]
    assert report.moved_from_frame is None


def test_a_probe_that_was_zeroed_on_disk_is_damage(tmp_path):
    path = tmp_path / "run.h5"
    sk.record(bench(), random_patterns(60, lit=0.05), path, probe_every=10)
    with sk.Recording(path) as run:
        probe = run.probes[3].tobytes()
    path.write_bytes(path.read_bytes().replace(probe, bytes(len(probe))))
    with sk.open_backend(path) as replay:
        report = sk.measure_drift(replay)
    assert (names(report), report.moved_from_frame) == (["bad frames"], None)


def test_probes_say_from_which_frame_the_medium_moved_and_survive_resuming(tmp_path):
    def drifting():
        return auto({"decorrelation_s": 10}, frame_time_s=1e-3, shape=[16, 32])

    def stop(count):
        if count:
            raise KeyboardInterrupt

    patterns = random_patterns(4600, lit=0.1)
    whole = tmp_path / "whole.h5"
    parts = tmp_path / "parts.h5"
    options = {"series": 1, "guard": False}
    sk.record(drifting(), patterns, whole, **options)
    with pytest.raises(KeyboardInterrupt):
        sk.record(drifting(), patterns, parts, progress=stop, **options)
    sk.record(drifting(), patterns, parts, resume=True, **options)
    assert whole.read_bytes() == parts.read_bytes()
    with sk.open_backend(whole) as replay:
        report = sk.measure_drift(replay)
        turn_of = np.argsort(replay.recording.order)
        assert turn_of[replay.recording.probed].tolist() == [*range(0, 4600, 500), 4599]
    assert turn_of[report.moved_from_frame] in (2000, 2500)  # the correlation is 0.95 after 2.26 s
    assert names(report) == ["drift"]


@pytest.mark.parametrize("probe_every", [1, 7, 100])
def test_probes_leave_each_frame_with_its_own_pattern(tmp_path, probe_every):
    backend = bench(camera={"driver": "ideal"})
    patterns = random_patterns(50)
    sk.record(Plain(backend), patterns, tmp_path / "run.h5", probe_every=probe_every)
    with sk.open_backend(tmp_path / "run.h5") as replay:
        np.testing.assert_array_equal(replay.recording.frames[:], backend.acquire(patterns))
        assert sk.measure_drift(replay).passed
