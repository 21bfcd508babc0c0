"""The bench behind the live page, stepped by hand, and its figures against closed forms."""

import time

import numpy as np
import pytest
from flawed_bench import FlawedBench, rig_setup
from support import bench, bright, random_patterns, setup, write_setup

import specklekit as sk
from specklekit.lab.knobs import KNOBS
from specklekit.lab.live import LiveBench
from specklekit.lab.meter import Look, Meter
from specklekit.lab.state import Measurement, Pattern
from specklekit.lab.watched import WatchedBench

KNOB = {knob.key: knob for knob in KNOBS}
SMALL = setup({"shape": [4, 4], "modulation": "phase"}, camera={"shape": [32, 32], "exposure_s": None})


@pytest.fixture
def skip_ahead(monkeypatch):
    """Lets seconds pass at once."""
    real = time.monotonic
    skipped = []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(skipped))
    return skipped.append


def stepped(live):
    live.step()
    return live.snapshot


def opened(source):
    live = LiveBench(source)
    assert not stepped(live).fault
    return live


def measured(live, measurement):
    live.measure(measurement)
    return stepped(live)


def look(mean, noise, seed=0, flicker=1.0):
    generator = np.random.default_rng(seed)
    shown, other = generator.exponential(mean, (2, 96, 96))
    frames = np.stack([shown, flicker * shown, other]) + generator.normal(100, noise, (3, 96, 96))
    return Look(frames[:2], frames[2], time_s=float(seed))


@pytest.mark.parametrize("flicker", [1.0, 1.2])
def test_signal_over_noise_is_the_speckles_spread_over_the_noises_and_the_best_is_kept(flicker):
    meter = Meter(black_level=100)
    strong = meter.read(look(200, 10, flicker=flicker), 4095)
    weak = meter.read(look(30, 10), 4095)
    assert strong.merit.value == pytest.approx(20, rel=0.12)
    assert weak.merit.value == pytest.approx(3, rel=0.05)
    assert (strong.merit.is_bad, weak.merit.is_bad) == (False, True)
    assert weak.best_merit == strong.merit.value
    assert weak.contrast.value == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_noise_has_no_contrast_grain_or_drift(seed):
    reading = Meter(black_level=100).read(look(1e-3, 5, seed), 4095)
    assert reading.contrast.value is None
    assert reading.grain_px.value is None
    assert reading.drift == ()
    assert reading.warning.startswith("No speckle above the noise")


def test_a_ceiling_that_nobody_stated_counts_as_saturation():
    frames, other, _ = look(500, 5)
    reading = Meter(black_level=100).read(Look(frames.clip(0, 1023).round(), other), 4095)
    assert reading.saturated.value == pytest.approx(np.exp(-923 / 500), rel=0.1)
    assert reading.saturated.is_bad
    assert reading.merit.value is None


def test_drift_follows_the_users_clock_and_noise_does_not_pass_for_it(skip_ahead):
    live = opened(SMALL | {"medium": {"decorrelation_s": 500}})
    live.expose(live.snapshot.controls.exposure_s / 25)
    live.step()
    skip_ahead(500)
    drift = stepped(live).reading.drift
    assert [correlation for _, correlation in drift] == pytest.approx([1, 1 / np.e], abs=0.1)
    live.show(Pattern.CHANGING)
    assert stepped(live).reading.drift == ()


@pytest.mark.parametrize("change", ["nothing", "speckle", "light"])
def test_a_verdict_grows_old_when_someone_touches_a_physical_bench(change, skip_ahead):
    keys = {"input_shape": (4, 4), "frame_shape": (32, 32), "modulation": "phase", "flicker": 0.02}
    optics = FlawedBench(**keys)
    live = opened(rig_setup(optics))
    assert live.snapshot.diagnosis is None  # it would take the picture away for minutes
    assert measured(live, Measurement.GATE).verdict.passed
    if change == "speckle":
        optics.matrix = FlawedBench(**keys, seed=1).matrix
    if change == "light":
        optics.matrix = optics.matrix * 0.6
    for _ in range(5):
        skip_ahead(100)
        live.step()
    because = live.snapshot.verdict.old_because
    assert because.startswith(f"the {change}") if change != "nothing" else not because


def test_the_gate_on_a_binary_slm_runs_at_the_exposure_that_the_page_then_shows():
    live = opened(setup({"shape": [4, 4]}, camera={"shape": [32, 32], "exposure_s": None}))
    half_lit_s = live.snapshot.controls.exposure_s
    now = measured(live, Measurement.GATE)
    assert now.verdict.passed
    assert now.controls.showing is Pattern.GATE
    assert now.controls.exposure_s > 2 * half_lit_s
    assert any(f"above black in {now.controls.exposure_s * 1e3:.3g} ms" in line for line in now.verdict.lines)

    live.expose(1e-7)
    live.step()
    now = measured(live, Measurement.GATE)
    assert now.controls.exposure_s == 1e-7
    assert now.verdict.lines[0].startswith("Too dim")


def test_a_focus_has_its_own_exposure_and_the_typed_one_returns_after_it():
    live = opened(SMALL | {"slm": {"shape": [8, 8], "modulation": "phase"}})
    live.expose(3e-5)
    live.show(Pattern.FOCUS)  # which has to be measured first
    now = stepped(live)
    assert now.controls.showing is Pattern.FOCUS
    assert now.controls.exposure_s < 2e-5
    assert now.reading.merit.value == pytest.approx(1 + np.pi / 4 * 63, rel=0.3)
    live.show(Pattern.FIXED)
    now = stepped(live)
    assert now.controls.exposure_s == 3e-5
    assert now.picture.focus is None
    assert not now.verdict.old_because


@pytest.mark.parametrize("preset", ["binary", "hene", "realistic"])
def test_each_knob_of_a_preset_reads_back_what_it_was_set_to(preset):
    from specklekit.io.setup import read_setup
    from specklekit.lab.knobs import positions, turned

    content = read_setup(sk.__path__[0] + f"/presets/{preset}.toml")
    for knob in KNOBS:
        position = knob.limits[1] - knob.limits[2]
        wanted = positions(content) | {knob.title: position}
        assert positions(turned(content, knob, position)) == pytest.approx(wanted)


def test_an_ideal_camera_has_no_exposure_and_no_noise():
    live = opened(SMALL | {"camera": {"driver": "ideal", "shape": [32, 32]}})
    assert live.snapshot.reading.merit.value == np.inf
    assert KNOB["flux_e_per_s"].title not in live.snapshot.controls.knobs
    live.expose(1e-3)
    assert "no exposure" in stepped(live).refusal


def test_the_bench_recovers_from_an_unplugged_camera():
    with sk.emulate(bright(lag_frames=0), disconnect_after=12) as (rig, _):
        live = opened(rig)
        assert any(stepped(live).fault for _ in range(200))
        assert live.snapshot.picture is None
        assert any(stepped(live).picture for _ in range(200))
        live.close()


def test_a_set_up_that_is_spoilt_or_replaced_during_a_fault_is_read_afresh(tmp_path):
    port = {"port": str(tmp_path / "gone"), "shape": [8, 8]}
    rig = {"slm": {"driver": "micropython-lcd"} | port, "camera": {"driver": "openmv"} | port}
    live = LiveBench(write_setup(tmp_path / "rig.toml", rig))
    assert "gone" in stepped(live).fault
    (tmp_path / "rig.toml").write_text("[slm")
    assert "TOML" in stepped(live).fault
    write_setup(tmp_path / "rig.toml", SMALL)
    assert stepped(live).picture.frame.shape == (32, 32)


def test_watching_changes_no_frame():
    patterns = random_patterns(37)
    watched = WatchedBench(bench())
    seen = []
    watched.watcher = seen.append
    frames = watched.acquire(patterns, 5e-5)
    np.testing.assert_array_equal(frames, sk.Bench(bench()).acquire(patterns, 5e-5))
    assert len(seen) > 1
    assert (seen[-1].done, seen[-1].total) == (37, 37)
    np.testing.assert_array_equal(seen[-1].frame, frames[-1])


def test_a_browser_that_paints_nothing_is_sent_no_more_and_then_gets_the_newest_frame():
    pytest.importorskip("bokeh", reason="needs the lab extra")
    from specklekit.lab.bench_tab import BenchTab

    live = opened(SMALL)
    live.show(Pattern.CHANGING)
    tab = BenchTab(live)
    source = tab.layout.select_one({"name": "frame"})
    for _ in range(10):
        live.step()
        tab.update()
    assert source.data["number"] == [3]
    source.tags = [3]
    tab.update()
    np.testing.assert_allclose(source.data["image"][0], live.snapshot.picture.frame * (255 / 4095), atol=1)
