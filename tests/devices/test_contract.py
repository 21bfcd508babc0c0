"""What every backend promises: the simulator, a replay, the serial rig on real MicroPython, and the triggered pair."""

import json

import numpy as np
import pytest
from support import bright, mispaired, random_patterns, streamed

import specklekit as sk

PATTERNS = random_patterns(12)


@pytest.fixture(scope="module", params=["simulator", "replay", "rig", "triggered"])
def backend(request, tmp_path_factory, program):
    if request.param == "rig":
        with sk.emulate(bright(), micropython=program("micropython")) as (rig, _), sk.open_backend(rig) as opened:
            yield opened
        return
    if request.param == "triggered":
        content = bright(trigger="hardware")
        with sk.emulate(content, ignored_rate=0.01, lost_rate=0.01) as (rig, _), sk.open_backend(rig) as opened:
            yield opened
        return
    source = bright()
    if request.param == "replay":
        source = tmp_path_factory.mktemp("contract") / "run.h5"
        sk.record(sk.open_backend(bright()), np.tile(PATTERNS, (30, 1, 1)), source)
    with sk.open_backend(source) as opened:
        yield opened


def test_it_says_what_it_is(backend):
    about = sk.describe(backend)
    assert (backend.input_shape, backend.frame_shape, backend.modulation) == ((6, 9), (8, 16), "binary")
    assert (backend.bit_depth, backend.black_level, about.saturation, about.exposure_s) == (8, 1, 255, 8e-5)
    assert json.loads(json.dumps(about.setup)) == about.setup


def test_each_frame_answers_its_pattern(backend):
    frames = backend.acquire(PATTERNS)
    assert (frames.dtype, frames.shape) == (np.uint8, (12, 8, 16))
    assert not mispaired(frames, PATTERNS)
    assert len(mispaired(frames, np.roll(PATTERNS, 1, axis=0))) == 12
    assert backend.acquire(PATTERNS[:0]).shape == (0, 8, 16)


def test_every_form_of_a_binary_pattern_gives_the_same_light(backend):
    strided = PATTERNS.repeat(2, axis=2)[:, :, ::2]
    for form in (PATTERNS * 1.0, PATTERNS * np.uint8(255), np.asfortranarray(PATTERNS), strided, PATTERNS.tolist()):
        assert not mispaired(backend.acquire(form), PATTERNS)


def test_each_call_is_a_fresh_exposure(backend):
    assert (backend.acquire(PATTERNS) != backend.acquire(PATTERNS)).any(axis=(1, 2)).all()


@pytest.mark.parametrize("bad", [PATTERNS.swapaxes(1, 2), PATTERNS[0], PATTERNS * 0.5])
def test_bad_patterns_are_refused(backend, bad):
    for call in (backend.acquire, lambda patterns: streamed(backend, patterns)):
        with pytest.raises(ValueError, match="patterns"):
            call(bad)


def test_a_stream_starts_where_it_is_told_and_keeps_time(backend):
    frames, times = map(np.concatenate, zip(*backend.stream(PATTERNS, start=5), strict=True))
    assert not mispaired(frames, PATTERNS[5:])
    assert len(times) == 7
    assert (np.diff(times) > 0).all()


def test_acquiring_in_the_middle_of_a_stream_spoils_neither(backend):
    blocks = []
    for block in backend.stream(PATTERNS[:6]):
        blocks.append(block.frames)
        assert not mispaired(backend.acquire(PATTERNS[-1:]), PATTERNS[-1:])
    assert not mispaired(np.concatenate(blocks), PATTERNS[:6])


def test_it_can_be_recorded(backend, tmp_path):
    sk.record(backend, PATTERNS, tmp_path / "run.h5")
    with sk.Recording(tmp_path / "run.h5") as run:
        assert not mispaired(run.frames[:], PATTERNS)
        assert run.description == sk.describe(backend)
