"""The commands on the emulated serial rig, with no code of their own for it."""

import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager

import numpy as np
import pytest
import serial
from support import bright, mispaired, random_patterns, setup, write_setup

import specklekit as sk

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the emulator needs pseudo-terminals")

ACQUIRE = "acquire", "rig.toml", "patterns.npy", "-o", "run.h5", "--resume"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def background(tmp_path):
    @contextmanager
    def start(*arguments):
        command = [sys.executable, "-m", "specklekit", *map(str, arguments)]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                process.terminate()
                process.stderr.read()

    return start


@pytest.fixture
def emulator(tmp_path, background):
    @contextmanager
    def start(content, *options):
        write_setup(tmp_path / "setup.toml", content)
        (tmp_path / "rig.toml").unlink(missing_ok=True)
        with background("emulate", "setup.toml", "--write-setup", "rig.toml", *options) as process:
            wait_for((tmp_path / "rig.toml").exists)
            yield
        assert process.returncode == 0

    return start


def test_the_gate_text_and_doctor_run_over_the_serial_ports(cli, emulator, tmp_path, program):
    (tmp_path / "book.txt").write_text("It was the best of times, it was the worst of times. " * 100)
    with emulator(setup(), "--micropython", program("micropython")):
        gate = json.loads(cli("calibrate", "rank", "rig.toml", "--json").stdout)
        text = json.loads(cli("text", "book.txt", "--window", 2, "--setup", "rig.toml", "--json").stdout)
        assert "10,000 frames will take" in cli("doctor", "rig.toml").stdout
    assert (gate["rank"], gate["passed"]) == (729, True)
    assert gate["condition_number"] == pytest.approx(94, abs=3)
    assert text["test_bpc"] == pytest.approx(text["ladder"]["3-gram"]["test_bpc"], abs=0.05)


def test_unplugging_ctrl_c_and_a_kill_leave_a_file_that_resumes_on_the_same_medium(cli, emulator, background, tmp_path):
    patterns, content = random_patterns(1200), bright({"panel": "pcd8544"}, exposure_s=None)
    np.save(tmp_path / "patterns.npy", patterns)

    def count():
        with sk.Recording(tmp_path / "run.h5") as run:
            return run.count

    with emulator(content, "--disconnect-after", 400):
        assert "disconnected" in cli(*ACQUIRE, status=3).stderr
        for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
            before = count()
            with background(*ACQUIRE) as process:
                wait_for(lambda before=before: count() > before)
                process.send_signal(number)
                assert "Traceback" not in process.stderr.read()
                assert process.wait() == status
    assert 0 < count() < 1200
    with emulator(content | {"seed": 1}):
        assert "medium or the light has changed" in cli(*ACQUIRE, status=2).stderr
    with emulator(content):
        cli(*ACQUIRE)
    with sk.Recording(tmp_path / "run.h5") as run:
        assert not mispaired(run.frames[:], patterns)


def test_a_missing_busy_or_silent_port_is_one_line_and_status_3(cli, tmp_path):
    (_, busy), (_, silent) = os.openpty(), os.openpty()
    ports = {"/dev/no-such-port": "does not exist", os.ttyname(busy): "is busy", os.ttyname(silent): "no MicroPython"}
    with serial.Serial(os.ttyname(busy), exclusive=True):
        for port, message in ports.items():
            slm = {"driver": "micropython-lcd", "port": port, "timeout_s": 0.5}
            write_setup(tmp_path / "rig.toml", setup(slm=slm, camera={"driver": "openmv"}))
            (line,) = cli("calibrate", "rank", "rig.toml", status=3).stderr.splitlines()
            assert port in line
            assert message in line


def test_a_run_on_the_triggered_pair_from_the_command_line(cli, emulator, tmp_path):
    patterns = random_patterns(1500)
    np.save(tmp_path / "patterns.npy", patterns)
    with emulator(bright(trigger="hardware", exposure_s=None), "--lost-rate", 0.001, "--ignored-rate", 0.001):
        cli(*ACQUIRE)
    with sk.Recording(tmp_path / "run.h5") as run:
        assert not mispaired(run.frames[:], patterns)


def test_emulate_does_not_overwrite_a_users_file(cli, tmp_path):
    write_setup(tmp_path / "setup.toml", setup())
    assert "never overwritten" in cli("emulate", "setup.toml", "--write-setup", "setup.toml", status=2).stderr
    assert tomllib.loads((tmp_path / "setup.toml").read_text()) == setup()


def test_ports_suggests_a_driver_by_usb_vendor(cli, monkeypatch):
    from serial.tools.list_ports_common import ListPortInfo

    from devices.link import port

    assert isinstance(json.loads(cli("ports", "--json").stdout)["ports"], list)
    camera = ListPortInfo("COM7")
    camera.vid, camera.pid = 0x37C5, 0x1204
    monkeypatch.setattr(port.list_ports, "comports", lambda: [camera, ListPortInfo("COM1")])
    assert port.find_port("openmv") == "COM7"
    camera.vid, camera.pid = 0x1209, 0xABD1  # firmware 4.5.9
    assert port.find_port("openmv") == "COM7"
    camera.pid = 0x0001  # another project's, under the same vendor number
    with pytest.raises(sk.DeviceError, match="found 0 boards"):
        port.find_port("openmv")
    with pytest.raises(sk.DeviceError, match="found 0 boards"):
        port.find_port("micropython-lcd")
