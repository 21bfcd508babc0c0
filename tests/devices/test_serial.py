"""The serial drivers and the shipped board scripts, through the emulator."""

import itertools
import os
import select
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from support import bright, mispaired, random_patterns, setup

import specklekit as sk
from devices.boards.packets import END, EXPOSE, READ, SHOW, encode
from devices.link import board, repl
from devices.link.port import Port

wire = pytest.importorskip("devices.emulator.wire", reason="the emulator needs pseudo-terminals")

PATTERNS = random_patterns(100)


@pytest.fixture
def micropython(program):
    return program("micropython")


@contextmanager
def serial_rig(content=None, **options):
    with sk.emulate(content or bright(lag_frames=0), **options) as (rig, bench), sk.open_backend(rig) as backend:
        yield backend, bench


@pytest.mark.parametrize("interpreter", ["cpython", "micropython"])
@pytest.mark.parametrize(
    ("slm", "camera_module"),
    [
        ({"panel": "pcd8544", "segment_px": [5, 7], "origin": [3, 11]}, "sensor"),
        ({"tab": "green", "modulation": "amplitude", "pins": {"cs": "X1", "dc": "');import os#", "sck": 2}}, "csi"),
    ],
)
def test_both_panels_and_both_camera_modules(slm, camera_module, interpreter, program):
    modulation = slm.get("modulation", "binary")
    patterns = PATTERNS if modulation == "binary" else np.random.default_rng(0).random((100, 6, 9))
    real = program(interpreter) if interpreter == "micropython" else None
    with serial_rig(bright(slm, origin=[7, 30]), camera_module=camera_module, micropython=real) as (backend, _):
        assert not mispaired(backend.acquire(patterns), patterns, modulation=modulation)
        assert backend.lag_frames == 0


def test_a_ramp_survives_the_wire_exactly(micropython):
    ramp = np.asfortranarray(np.arange(1, 31, 2).reshape(1, 3, 5) / 31)
    content = setup(slm={"shape": [3, 5], "modulation": "amplitude"}, camera={"shape": [16, 16], "lag_frames": 0})
    with serial_rig(content, micropython=micropython) as (backend, bench):
        seen, every_byte = [], np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
        bench.table.simulator.acquire = lambda shown: seen.append(shown) or every_byte
        np.testing.assert_array_equal(backend.acquire(ramp), every_byte)
    np.testing.assert_allclose(seen[-1], ramp, rtol=1e-5)


def test_firmware_without_raw_paste(monkeypatch):
    monkeypatch.setenv("BENCH_NO_RAW_PASTE", "1")
    with serial_rig() as (backend, _):
        assert not mispaired(backend.acquire(PATTERNS), PATTERNS)


def test_10000_frames_with_5_percent_of_packets_damaged(micropython):
    patterns = random_patterns(10_000)
    with serial_rig(micropython=micropython, fault_rate=0.05) as (backend, bench):
        backend.acquire(patterns[:1])
        sent, acquire = [], bench.table.simulator.acquire
        bench.table.simulator.acquire = lambda shown: sent.append(acquire(shown)) or sent[-1]
        frames = backend.acquire(patterns)
    np.testing.assert_array_equal(frames, np.concatenate(sent))
    assert not mispaired(frames, patterns)
    for link in (bench.slm, bench.camera):
        assert link.damaged / link.packets == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("direction", ["on_request", "on_reply"])
@pytest.mark.parametrize(("link", "kind"), [("slm", SHOW), ("camera", EXPOSE), ("camera", READ)])
def test_one_byte_flipped_dropped_or_inserted_at_every_position(micropython, link, kind, direction):
    with serial_rig(bright(shape=[3, 5], lag_frames=0), micropython=micropython) as (backend, bench):
        backend.acquire(PATTERNS[-1:])  # not the first one below, since a pattern that is up is not sent again
        plan, asked, sent, acquire = [], [None], [], bench.table.simulator.acquire
        bench.table.simulator.acquire = lambda shown: sent.append((shown, acquire(shown))) or sent[-1][1]

        def tamper(match):
            packet, is_request = match[0], match[0][1:2].isupper()
            asked[0] = packet[1] if is_request else asked[0]
            if plan and asked[0] == kind and is_request == (direction == "on_request"):
                position, how, byte = plan.pop()
                return wire.damage(packet, position % len(packet), how, byte)
            return packet

        getattr(bench, link).tamper = tamper
        for number, harm in enumerate(itertools.product(range(32), range(3), (0x01, 0xC0, 0xDB))):
            plan.append(harm)
            frame = backend.acquire(PATTERNS[None, number % 100])
            assert (plan, len(sent)) == ([], number + 1)
            np.testing.assert_array_equal(sent[-1][0][0], PATTERNS[number % 100])
            np.testing.assert_array_equal(frame, sent[-1][1])
        assert getattr(backend, link).board.retries > 100


@pytest.mark.parametrize(
    ("sequence", "harm"),
    [(0x030D, (1, 1, 1)), (0x030D, (2, 2, END[0])), (0x030D, (1, 0, SHOW ^ 0xDB)), (0x0003, (1, 0, SHOW ^ 0x0D))],
)
def test_damage_that_spells_ctrl_c_does_not_stop_the_script(micropython, sequence, harm):
    with serial_rig(micropython=micropython) as (backend, bench):
        backend.acquire(PATTERNS[-1:])
        backend.slm.board._sequence, plan = sequence - 1, [harm]
        bench.slm.tamper = lambda match: wire.damage(match[0], *plan.pop()) if plan else match[0]
        time.sleep(0.4)
        assert not mispaired(backend.acquire(PATTERNS[:3]), PATTERNS[:3])
        assert backend.slm.board.retries


@pytest.mark.parametrize("call", ["write", "select"])
def test_a_pause_of_the_host_is_not_held_against_the_board(call, monkeypatch):
    with serial_rig(bright({"timeout_s": 2}, lag_frames=0)) as (backend, _):
        backend.acquire(PATTERNS[-1:])
        module, port = os if call == "write" else select, backend.slm.board._port._serial.fileno()
        real, pauses = getattr(module, call), [2.5]

        def paused(first, *others):
            if pauses and (first == port or (call == "select" and port in first)):
                time.sleep(pauses.pop())
                return real(first, *others) if call == "write" else ([], [], [])
            return real(first, *others)

        monkeypatch.setattr(module, call, paused)
        assert not mispaired(backend.acquire(PATTERNS[:3]), PATTERNS[:3])
        assert not pauses


def test_the_wire_outlives_a_read_that_finds_nothing(monkeypatch):
    with serial_rig() as (backend, _):
        monkeypatch.setattr(wire, "select", SimpleNamespace(select=lambda read, write, *_: (read, write, [])))
        assert not mispaired(backend.acquire(PATTERNS[:3]), PATTERNS[:3])


@pytest.mark.parametrize("link", ["slm", "camera"])
@pytest.mark.parametrize(("delay_s", "fails"), [(0.6, False), (1.5, True)])
def test_a_late_reply_leaves_no_lasting_desync(link, delay_s, fails):
    with serial_rig(bright({"timeout_s": 1}, lag_frames=0, timeout_s=1)) as (backend, bench):
        frames, numbers = [backend.acquire(PATTERNS[:9])], itertools.count()
        getattr(bench, link).tamper = lambda match: time.sleep(delay_s * (next(numbers) == 1)) or match[0]
        if fails:
            with pytest.raises(sk.DeviceError, match="did not answer"):
                backend.acquire(PATTERNS[9:10])
        frames.append(backend.acquire(PATTERNS[9:]))
    assert not mispaired(np.concatenate(frames), PATTERNS)


def test_stale_frames_and_late_replies_from_the_emulator():
    with serial_rig(bright(), stale_frames=2, late_rate=0.01) as (backend, _):
        assert not mispaired(backend.acquire(PATTERNS[:20]), PATTERNS[:20])
        assert backend.lag_frames == 2


def test_20_dirty_reconnects(micropython):
    generator = np.random.default_rng(0)
    with sk.emulate(bright({"panel": "pcd8544"}, lag_frames=0), micropython=micropython) as (rig, _):
        for pattern in PATTERNS[:20, None]:
            with sk.open_backend(rig) as backend:
                assert not mispaired(backend.acquire(pattern), pattern)
                for device, kind in ((backend.slm, SHOW), (backend.camera, READ)):  # die with replies on their way
                    packet = b"".join(encode(kind, 1, bytes(7)))
                    device.board._port.write(packet + packet[: generator.integers(1, len(packet))], 0)
                    device.board._port.close()


def test_a_board_that_is_deaf_for_two_seconds():
    with serial_rig(bright({"panel": "pcd8544"}, lag_frames=0), boot_s=2) as (backend, _):
        assert not mispaired(backend.acquire(PATTERNS), PATTERNS)


@pytest.mark.parametrize("host_dies", [False, True])
def test_closing_or_another_tool_returns_the_board_to_its_prompt(micropython, host_dies):
    with sk.emulate(bright(), micropython=micropython) as (rig, _):
        with sk.open_backend(rig) as backend:
            if host_dies:
                backend.camera.board._port.close()
        port, heard = Port(rig["camera"]["port"]), b""
        if host_dies:
            time.sleep(1)
            port.write(b"\r\x03\r\x02", 0)  # as mpremote interrupts, and leaves the raw REPL
        for _ in range(20):
            port.write(b"6*7\r", 0)
            heard += b"".join(port.read() for _ in range(5))
        port.close()
    assert b"42" in heard


def test_errors_on_the_board_and_a_gain_it_cannot_set_are_reported(monkeypatch):
    with sk.emulate(bright({"panel": "pcd8544"})) as (rig, _):
        with pytest.raises(sk.DeviceError, match=r"gain of 20 dB, and set 12\.0"):
            sk.open_backend(rig | {"camera": rig["camera"] | {"gain_db": 20}})
        with sk.open_backend(rig) as backend, pytest.raises(sk.DeviceError, match="wrong pattern size"):
            backend.slm.board.ask(SHOW, b"x")
        whole = repl.script("lcd")
        monkeypatch.setattr(repl, "script", lambda name: whole.replace(b"St7735r", b"St7735R", 1))
        with pytest.raises(sk.DeviceError, match="could not start its script: 'AssertionError"):
            sk.open_backend(rig | {"slm": rig["slm"] | {"timeout_s": 0.5}})


@pytest.mark.parametrize("upload", [True, False])
@pytest.mark.parametrize("drip", [b"", b"x", b"junk" + END])
def test_a_peer_that_is_silent_or_drips_without_end_is_a_fault_within_the_deadline(drip, upload):
    (master, slave), done = wire.raw_terminal(), threading.Event()

    def dripping():
        while not done.wait(0.005):
            os.write(master, drip)

    thread = threading.Thread(target=dripping)
    thread.start()
    began = time.monotonic()
    with pytest.raises(sk.DeviceError, match=r"no MicroPython board answers|did not answer|tries in a row"):
        board.Board(board.Serial(port=os.ttyname(slave), timeout_s=0.5, upload=upload), "", "lcd").ask(SHOW)
    done.set()
    thread.join()
    assert time.monotonic() - began < 3


def test_a_peer_that_stops_reading_is_a_fault():
    _, slave = wire.raw_terminal()
    link = board.Board(board.Serial(port=os.ttyname(slave), upload=False), "", "lcd")
    with pytest.raises(sk.DeviceError, match="stopped reading"):
        link.ask(SHOW, bytes(200_000))


def test_the_doctor_finds_lag_and_slow_settling_and_its_advice_mends_them():
    def findings(content):
        with sk.open_backend(content) as backend:
            return {finding.name: finding for finding in sk.doctor(backend).findings}

    with sk.emulate(bright({"settle_s": 0.001}, lag_frames=0), stale_frames=1) as (rig, _):
        found = findings(rig | {"camera": rig["camera"] | {"black_level": 0}})
        assert "lag_frames = 1" in found["camera lag"].remedy
        assert "black_level = 1.0" in found["black level"].remedy
    with sk.emulate(bright({"settle_s": 0.001}), settle_s=0.04) as (rig, _):
        found = findings(rig)
        assert [name for name in found if not found[name].passed] == ["settling"]
        rig["slm"]["settle_s"] = float(found["settling"].remedy.split("=")[1])
        assert 0.04 <= rig["slm"]["settle_s"] <= 0.1
        with sk.open_backend(rig) as backend:
            assert not mispaired(backend.acquire(PATTERNS[:10]), PATTERNS[:10])
