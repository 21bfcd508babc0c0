"""The live page in a browser, used as a newcomer would. Every wait is for a condition."""

import http.client
import os
import re
import socket
import threading
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from flawed_bench import FlawedBench, Sensor, rig_setup
from lab_page import PATIENCE_S, WINDOW, browser_page, running, served, served_here
from support import bench, bright, random_patterns, setup, write_setup

import specklekit as sk

pytest.importorskip("bokeh", reason="needs the lab extra")
expect = pytest.importorskip("playwright.sync_api", reason="needs playwright").expect
expect.set_options(timeout=PATIENCE_S * 1000)

RED = "rgb(192, 38, 27)"
NO_FIGURE = "\N{EN DASH}"


def small(**camera):
    return setup({"shape": [4, 4], "modulation": "phase"}, camera={"shape": [32, 32], "exposure_s": None} | camera)


class Tab:
    """What a user sees and does."""

    def __init__(self, page):
        self.page = page
        self.exposure = page.get_by_label("exposure (ms)")

    def open(self, address):
        self.page.goto(address)

    def part(self, name):
        return self.page.locator(f".{name} .bk-clearfix")

    def says(self, name, pattern):
        while True:  # a live figure may have changed again by the time it is read
            expect(self.part(name)).to_contain_text(re.compile(pattern))
            words = self.part(name).text_content()
            if re.search(pattern, words):
                return words

    def figure(self, name, pattern=r"[\d.,]+"):
        """The number in a gauge, once it fits the pattern."""
        shown = self.says(name, rf"\n{pattern}%?$").splitlines()[-1]
        return float(shown.replace(",", "").rstrip("%"))

    def is_red(self, name, red=True):
        gauge = expect(self.page.locator(f".{name}"))
        (gauge.to_have_css if red else gauge.not_to_have_css)("background-color", RED)

    def button(self, label):
        return self.page.get_by_role("button", name=label, exact=True)

    def press(self, *labels):
        for label in labels:
            self.button(label).click()

    def type_exposure(self, text):
        self.exposure.fill(text)
        self.exposure.press("Enter")

    def slider(self, title):
        return self.page.locator(".bk-Slider", has_text=re.compile(f"^{re.escape(title)}"))

    def slide(self, title, share):
        """To this share of the way along."""
        expect(self.slider(title).locator(".noUi-target")).not_to_have_attribute("disabled", "")
        track = self.slider(title).locator(".noUi-base").bounding_box()
        self.slider(title).locator(".noUi-handle").hover()
        self.page.mouse.down()
        self.page.mouse.move(track["x"] + share * track["width"], track["y"])
        self.page.mouse.up()

    def slider_shows(self, title, value):
        expect(self.slider(title).locator(".bk-slider-value")).to_have_text(value)

    def data(self, source, column):
        return self.page.evaluate(f"Array.from({self._column(source, column)})")

    def wait_for_data(self, source, column, condition):
        self.page.wait_for_function(f"{self._column(source, column)}{condition}")

    def _column(self, source, column):
        return f"Bokeh.documents[0].get_model_by_name('{source}').data.{column}"

    def fits_the_window(self):
        """And keeps a picture, if LAB_PICTURES names a folder."""
        if folder := os.environ.get("LAB_PICTURES"):
            self.page.screenshot(path=Path(folder, f"{len(list(Path(folder).iterdir())):02}.png"))
        size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        assert self.page.evaluate(size) == list(WINDOW.values())


@pytest.fixture(scope="module")
def page(program):
    with browser_page(program("chromium")) as opened:
        yield opened


@pytest.fixture
def tab(page):
    errors = []

    def note(error):
        errors.append(error)

    page.on("pageerror", note)
    yield Tab(page)
    page.remove_listener("pageerror", note)
    page.goto("about:blank")
    assert not errors


class TouchyCamera(Sensor):
    """A camera whose frames a test can hold up, and whose cable it can pull."""

    def __init__(self):
        optics = FlawedBench(input_shape=(4, 4), frame_shape=(32, 32), modulation="phase")
        self.setup = rig_setup(optics, camera={"driver": self})
        super().__init__(optics, self.setup["slm"]["driver"])
        self.flowing = threading.Event()
        self.flowing.set()
        self.unplugged = False
        self._seen = None

    def hold_in_measurement(self):
        """Once more different patterns have come than the live view and its checks show."""
        self._seen = set()

    def expose(self):
        if self._seen is not None:
            self._seen.add(self._panel.pattern.tobytes())
            if len(self._seen) > 20:
                self._seen = None
                self.flowing.clear()
        self.flowing.wait(PATIENCE_S)
        if self.unplugged:
            raise sk.DeviceError("<b>unplugged</b> $$x$$")
        super().expose()


def test_frames_return_after_a_real_restart_of_the_emulator(tab, tmp_path):
    rig = tmp_path / "rig.toml"
    emulate = "emulate", write_setup(tmp_path / "optics.toml", bright(lag_frames=0)), "--write-setup", rig
    with ExitStack() as lab:
        with running(*emulate):
            first_ports = rig.read_text()
            tab.open(lab.enter_context(served_here(rig)))
            tab.says("status", "Live: rig.toml")
            tab.wait_for_data("drift", "y", ".length > 0")
            tab.type_exposure("0.06")
            tab.press("changing")  # which is served after the exposure, and ends the drift curve
            tab.wait_for_data("drift", "y", ".length == 0")

        tab.says("status", "Fault: .*Trying again")
        tab.says("contrast", NO_FIGURE)
        tab.wait_for_data("frame", "image", ".length == 0")
        tab.fits_the_window()

        with running(*emulate):
            assert rig.read_text() != first_ports
            tab.says("status", "Live: rig.toml")
            tab.wait_for_data("frame", "image", ".length == 1")
            assert tab.figure("contrast") > 0.6
            expect(tab.exposure).to_have_value("0.06")


def test_measurements_use_the_pages_exposure_and_grow_old_when_the_bench_changes(tab):
    with served_here(small(exposure_s=0.02)) as address:
        tab.open(address)
        tab.figure("saturated", r"[89]\d\.\d+")
        tab.is_red("saturated")
        tab.says("diagnosis", "FLAWED\nSaturated")
        tab.fits_the_window()

        tab.press("Focus")  # on a matrix that fails
        tab.says("verdict", "Focus FAILED\nSaturated")
        expect(tab.button("fixed")).to_have_class(re.compile("bk-active"))
        assert tab.data("frame mark", "x") == []

        tab.press("Auto exposure")
        tab.figure("saturated", r"0\.00")
        tab.is_red("saturated", False)
        tab.says("verdict", "^OLD: Focus FAILED\n.*exposure has changed")
        tab.says("diagnosis", "^Diagnosis: no flaw found")
        exposure_ms = tab.exposure.input_value()
        tab.press("Rank gate")
        assert f"above black in {exposure_ms} ms" in tab.says("verdict", "^Rank gate passed\nrank: 64 of 64")
        tab.slide("drift", 0.04)
        tab.says("verdict", "^OLD: Rank gate passed\n.*decorrelation_s has changed")
        tab.slide("drift", 0)
        tab.slider_shows("drift", "0")

        tab.press("Focus")
        verdict = tab.says("verdict", "^Focus passed")
        assert f"exposure of {exposure_ms} ms" in verdict
        tab.says("merit", "maximise enhancement")
        measured = float(re.search(r"enhancement: ([\d.]+)", verdict)[1])
        assert tab.figure("merit") == pytest.approx(measured, rel=0.25)
        assert tab.data("frame mark", "x") == tab.data("frame mark", "y") == [16.5]
        tab.fits_the_window()

        tab.slide("coherence", 0)
        tab.says("verdict", "^OLD: Focus passed\n.*coherence has changed")
        tab.figure("merit", r"[01]\.\d")
        tab.is_red("merit")
        tab.says("diagnosis", "^Diagnosis: FLAWED\nIncoherent")
        tab.fits_the_window()


def test_controls_show_what_is_in_use_in_every_tab_and_dim_light_has_no_contrast(tab):
    with served_here(small(black_level=100)) as address, tab.page.context.new_page() as second_page:
        second = Tab(second_page)
        tab.open(address)
        second.open(address)
        assert tab.figure("contrast") == pytest.approx(1, abs=0.15)
        in_use = tab.exposure.input_value()
        for refused in ("0", "7000", "-1", ""):
            tab.type_exposure(refused)
            expect(tab.exposure).to_have_value(in_use)
            tab.says("status", "Not done: the exposure must be from .* to 1000 ms")
        second.type_exposure("0.1")
        expect(tab.exposure).to_have_value("0.1")

        for _ in range(2):  # the same refused value again must not stick either
            tab.slide("camera bits", 0.2)  # whose 16 counts lie under the black level
            tab.says("status", "Not done: .*black_level")
            tab.slider_shows("camera bits", "12")
        tab.fits_the_window()
        second.press("changing")
        expect(tab.button("changing")).to_have_class(re.compile("bk-active"))

        second.slide("light", 0.125)
        tab.slider_shows("light", "1")
        tab.says("status", "^No speckle above the noise")
        for gauge in ("contrast", "grain"):
            tab.says(gauge, NO_FIGURE)
            tab.is_red(gauge)
        tab.is_red("merit")
        tab.fits_the_window()


def test_a_measurement_shows_progress_runs_once_and_can_be_cancelled_or_cut_short(tab, caplog):
    caplog.set_level("INFO", "calibration.rank")
    camera = TouchyCamera()
    with served_here(camera.setup) as address:
        tab.open(address)
        tab.says("status", "Live")
        tab.button("Rank gate").dblclick()
        tab.says("verdict", "^Rank gate passed")
        tab.type_exposure("0.1")  # which is served after any second run
        tab.says("verdict", "^OLD")
        assert caplog.text.count("Judging") == 1

        camera.hold_in_measurement()
        tab.press("Rank gate")
        tab.says("status", r"Rank gate: \d+ s, frame \d+ of \d+ at 0.1 ms")
        expect(tab.button("Rank gate")).to_be_disabled()
        expect(tab.exposure).to_be_disabled()
        tab.fits_the_window()
        tab.press("Cancel")
        tab.says("status", "cancelling")
        camera.flowing.set()
        tab.says("verdict", "^Rank gate was cancelled")
        tab.says("status", "Live")
        assert caplog.text.count("Judging") == 1

        camera.hold_in_measurement()
        tab.press("Rank gate")
        tab.says("status", r"Rank gate: .* frame \d+ of")
        camera.unplugged = True
        camera.flowing.set()
        tab.says("verdict", "^Rank gate was cut short")
        tab.says("status", re.escape("<b>unplugged</b> $$x$$"))
        tab.fits_the_window()
        camera.unplugged = False
        tab.says("status", "Live")
        tab.says("verdict", "^Rank gate was cut short")

        camera.flowing.clear()  # a camera that hangs
        tab.says("status", r"No frame for \d+ s")
        tab.says("contrast", NO_FIGURE)
        camera.flowing.set()


def test_the_bit_runs_at_the_beta_shown_and_visibly_fades(tab, tmp_path):
    port = {"port": str(tmp_path / "<b>gone")}  # the tab works without a bench
    slm = {"driver": "micropython-lcd", "shape": [6, 9]} | port
    with served_here({"slm": slm, "camera": {"driver": "openmv", "shape": [8, 8]} | port}) as address:
        tab.open(address)
        tab.says("status", "Fault: .*<b>gone")
        tab.page.get_by_text("Feedback", exact=True).click()
        tab.says("scores", "linear bank 5")
        for _ in range(2):
            tab.press("Let it fade")
            tab.says("bit", "undecided, at beta 0.80")
            tab.slider_shows("beta", "0.80")
            fading = tab.data("bit states", "y")[-51:]
            assert fading[0] > 0.85
            assert fading[1:] == pytest.approx(np.sin(0.8 * np.array(fading[:-1])))

            tab.slide("beta", 0.8)
            tab.slider_shows("beta", "1.20")
            tab.press("Write 1", "Hold 50")
            tab.says("bit", r"\+0.855615: reads 1, at beta 1.20")
        tab.fits_the_window()


def test_a_recording_plays_and_can_be_stepped_through(tab, tmp_path):
    path = tmp_path / "run.h5"
    sk.record(bench(camera={"shape": [16, 32], "exposure_s": 5e-5}), random_patterns(41), path)
    with sk.Recording(path) as run, served_here(path) as address:
        tab.open(address)
        tab.says("status", "Recording: run.h5")
        tab.slider_shows("frame", re.compile(r"^[1-9]"))
        tab.press("Pause")
        expect(tab.button("Play")).to_be_visible()
        for share, position in ((0.25, 10), (0.75, 30)):
            tab.slide("frame", share)
            tab.slider_shows("frame", str(position))
            frame = run.frames[run.order[position]]
            tab.says("mean", f"{frame.mean() - run.description.black_level:,.1f}")
        shown = tab.data("frame", "image[0]")
        np.testing.assert_allclose(shown, frame.ravel() * (255 / 4095), atol=1)
        expect(tab.exposure).to_have_value("0.05")
        expect(tab.exposure).to_be_disabled()
        expect(tab.button("Focus")).to_be_disabled()
        tab.press("Rank gate")
        tab.says("verdict", "^Rank gate was not done\n.*2 stored exposures")
        tab.fits_the_window()


def status_of(address, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=PATIENCE_S)
    connection.request("GET", path, headers={key.replace("_", "-"): value for key, value in headers.items()})
    return connection.getresponse().status


def test_the_command_serves_this_machine_alone_and_its_page_says_when_it_has_stopped(tab, tmp_path):
    psutil = pytest.importorskip("psutil")
    with served(write_setup(tmp_path / "setup.toml", small())) as address:
        port = urlsplit(address).port
        sockets = [found for child in psutil.Process().children() for found in child.net_connections()]
        assert [s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port] == ["127.0.0.1"]
        for path in ("/", "/ws", "/static/js/bokeh.min.js"):
            assert status_of(address, path) != 403
            assert status_of(address, path, Origin="http://other.test") == 403
            assert status_of(address, path, Origin=f"http://127.0.0.1:{port + 1}") == 403
            assert status_of(address, path, Host=f"other.test:{port}") == 403
            assert status_of(address, path, Sec_Fetch_Site="cross-site") == 403

        requests = []
        tab.page.on("request", lambda request: requests.append(request.url))
        tab.open(address)
        tab.page.get_by_text("saturated 0.00%").wait_for()
        tab.wait_for_data("drift", "y", ".length > 1")
        assert requests
        assert all(url.startswith((address, "data:")) for url in requests)
    expect(tab.page.locator("body")).to_contain_text("has lost the bench")
    expect(tab.part("contrast")).to_have_count(0)


def test_a_busy_port_is_one_message(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("lab", "--port", taken.getsockname()[1], "--no-browser", status=2).stderr
