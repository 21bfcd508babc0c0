import http.client
import re
import socket
from urllib.parse import urlsplit

import pytest
from lab_page import COUNT_FRAMES, browser_page, served
from support import bright, setup, write_setup

import specklekit as sk
from specklekit.lab.live import LiveBench

SMALL = setup({"shape": [4, 4], "modulation": "phase"}, camera={"shape": [32, 32], "exposure_s": None})


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    pytest.importorskip("bokeh")
    with served(write_setup(tmp_path_factory.mktemp("lab") / "setup.toml", SMALL)) as found:
        yield found


@pytest.fixture(scope="module")
def page(program):
    pytest.importorskip("playwright")
    with browser_page(program("chromium")) as opened:
        yield opened


def press(page, *labels):
    for label in labels:
        page.get_by_role("button", name=label, exact=True).click()


def test_the_page_is_live_its_controls_act_and_it_loads_nothing_from_elsewhere(address, page):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    page.get_by_text("saturated 0.00%").wait_for()
    assert page.evaluate(COUNT_FRAMES, 1000) > 1
    for label, result in (("Rank gate", "rank: 64 of 64"), ("Focus", "Focus passed")):
        press(page, label)
        page.get_by_text(result).wait_for()
    page.get_by_label("exposure (ms)").fill("1000")
    page.keyboard.press("Enter")
    page.get_by_text(re.compile(r"saturated (99|100)\.")).wait_for()
    press(page, "fixed", "Auto exposure")
    page.get_by_text("saturated 0.00%").wait_for()
    page.locator(".bk-Slider", has_text="coherence").locator(".noUi-base").click(position={"x": 1, "y": 2})
    page.get_by_text("contrast 0.2").wait_for()  # 16 segments that add in intensity: 1 / 4

    page.get_by_text("Feedback", exact=True).click()
    page.get_by_text("linear bank 5").wait_for()
    for labels, state in ((("Write 0", "Hold 50"), "-0.855615: reads 0"), (("Let it fade", "Hold 50"), "undecided")):
        press(page, *labels)
        page.get_by_text(state).wait_for()
    assert not errors
    assert requests and all(url.startswith((address, "data:")) for url in requests)


def test_a_missing_device_is_shown_as_text_and_the_page_lives_on(page, tmp_path):
    port = {"port": str(tmp_path / "<b>gone")}
    rig = {
        "slm": {"driver": "micropython-lcd", "shape": [6, 9]} | port,
        "camera": {"driver": "openmv", "shape": [8, 8]} | port,
    }
    with served(write_setup(tmp_path / "rig.toml", rig)) as own:
        page.goto(own)
        page.get_by_text("<b>gone").wait_for()
        page.get_by_text("Feedback", exact=True).click()
        press(page, "Write 1")
        page.get_by_text("reads 1").wait_for()


@pytest.mark.parametrize("path", ["/", "/ws", "/static/js/bokeh.min.js"])
def test_other_origins_are_refused(address, path):
    def status(**headers):
        connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=30)
        connection.request("GET", path, headers={key.replace("_", "-"): value for key, value in headers.items()})
        return connection.getresponse().status

    port = urlsplit(address).port
    assert status() != 403
    assert status(Origin="http://other.test") == status(Origin=f"http://127.0.0.1:{port + 1}") == 403
    assert status(Host=f"other.test:{port}") == status(Sec_Fetch_Site="cross-site") == 403


def test_it_listens_on_loopback_alone_and_a_busy_port_is_one_message(address, cli):
    psutil, port = pytest.importorskip("psutil"), urlsplit(address).port
    sockets = [found for child in psutil.Process().children() for found in child.net_connections()]
    assert [s.laddr.ip for s in sockets if s.status == "LISTEN" and s.laddr.port == port] == ["127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("lab", "--port", taken.getsockname()[1], "--no-browser", status=2).stderr


def test_the_bench_recovers_from_an_unplugged_camera():
    with sk.emulate(bright(lag_frames=0), disconnect_after=8) as (rig, _):
        bench, faults = LiveBench(rig), []
        while len(faults) < 200 and not (any(faults) and not faults[-1]):
            bench.step()
            faults.append(bench.snapshot.fault)
        bench._close()
    assert not faults[0] and any(faults) and not faults[-1]


def test_a_refused_setting_keeps_the_old_bench_and_drift_shows_in_the_trace():
    bench = LiveBench(SMALL)
    bench.request(bench.change, "medium", "coherence", 7)
    bench.step()
    assert "coherence" in bench.snapshot.message and not bench.snapshot.fault
    bench.request(bench.change, "medium", "decorrelation_s", 5)
    bench.step()
    bench._began -= 5
    bench.step()
    assert [value for _, value in bench.snapshot.drift] == pytest.approx([1, 0.37], abs=0.1)
