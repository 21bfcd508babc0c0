"""The differences between real boards and sensors, on the emulator's stand-ins for them."""

import numpy as np
import pytest
from support import bright, mispaired, random_patterns

import specklekit as sk
from devices.boards.packets import END, SHOW, encode
from devices.drivers.lcd import Lcd, LcdSettings
from devices.link import board, repl

pytest.importorskip("devices.emulator.wire", reason="the emulator needs pseudo-terminals")

PATTERNS = random_patterns(10)
QUICK_PANEL = {"panel": "pcd8544"}


@pytest.mark.parametrize(("sensor", "camera_module"), [("ov7725", "alias"), ("ov5640", "sensor"), ("pag7936", "csi")])
def test_each_sensor_gives_raw_unscaled_frames_on_each_firmware(sensor, camera_module, program):
    content = bright(QUICK_PANEL, lag_frames=0, shape=[7, 13], origin=[5, 9]) | {"medium": {"flux_e_per_s": 3e5}}
    options = {"sensor": sensor, "camera_module": camera_module, "micropython": program("micropython")}
    with sk.emulate(content, **options) as (rig, _), sk.open_backend(rig) as backend:
        assert not mispaired(backend.acquire(PATTERNS), PATTERNS)
        if sensor == "pag7936":
            assert (backend.exposure_range_s, sk.describe(backend).gain_db) == ((80e-6, 8.25e-3), 3.15)


def test_no_packet_overflows_a_boards_input_buffer(program):
    slm = {"shape": [20, 32], "modulation": "amplitude", "grey_table": [*range(32)] * 8}
    indices = np.random.default_rng(0).integers(256, size=(3, 20, 32))
    indices[0] = END[0]  # every byte of this one is stuffed
    with sk.emulate(bright(slm, lag_frames=0), micropython=program("micropython"), fault_rate=0.02) as (rig, bench):
        damage = bench.slm.tamper
        bench.slm.tamper = lambda match: damage(match)[:260]
        seen = []
        acquire = bench.table.simulator.acquire
        bench.table.simulator.acquire = lambda shown: seen.append(shown[0]) or acquire(shown)
        with sk.open_backend(rig) as backend:
            backend.acquire(indices / 255)
    np.testing.assert_allclose(seen[-3:], indices % 32 / 31, atol=1e-6)
    assert len(b"".join(encode(SHOW, 0xC0C0, bytes(2 + board._MOST_STUFFED_BYTES)))) <= 260 - 6  # if the CRC is stuffed


def test_a_large_grey_pattern_gets_the_five_seconds_that_a_pico_takes(monkeypatch):
    allowed_s = []
    monkeypatch.setattr(board.Board, "__init__", lambda *_: None)
    monkeypatch.setattr(board.Board, "ask", lambda *_, work_s: allowed_s.append(work_s))
    settings = LcdSettings(driver="micropython-lcd", shape=(160, 128), modulation="amplitude")
    panel = Lcd(settings)
    panel.arrange(settings.grid(panel.shape), settings.greys(panel.levels))
    panel.show(np.zeros((160, 128), int))
    assert 7 < allowed_s[-1] < 15


def test_a_board_without_crc32_is_refused_by_name(monkeypatch):
    whole = repl.script("lcd")
    monkeypatch.setattr(repl, "script", lambda name: b"import binascii\ndel binascii.crc32\n" + whole)
    with sk.emulate(bright()) as (rig, _), pytest.raises(sk.DeviceError, match="like the ESP8266, it lacks"):
        sk.open_backend(rig)


def test_a_dim_emulator_has_no_lag():
    content = bright(QUICK_PANEL, exposure_s=None, shape=[32, 64]) | {"medium": {"flux_e_per_s": 1e4}}
    with sk.emulate(content) as (rig, _), sk.open_backend(rig) as backend:
        sk.Bench(backend).acquire(PATTERNS[:2], backend.exposure_range_s[0])  # where an exposure search begins
        assert backend.lag_frames == 0
