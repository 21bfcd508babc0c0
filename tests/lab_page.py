"""`specklekit lab` in a process or a thread of its own, and headless Chromium on its page."""

import queue
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
WINDOW = {"width": 960, "height": 620}
PATIENCE_S = 90  # only ever spent by a test that fails
COUNT_FRAMES = """async (ms) => {  // repaints that show a new frame
    const source = Bokeh.documents[0].get_model_by_name("frame");
    const view = [...Bokeh.index.all_views()].find(v => v.model.renderers?.some(r => r.data_source === source));
    const painted = new Set();
    view.repainted.connect(() => painted.add(source.data.image[0]));
    await new Promise(done => setTimeout(done, ms));
    return painted.size;
}"""


@contextmanager
def running(*arguments):
    """A command that runs until it is interrupted, and must then end cleanly. Yields the first line that it says."""
    command = [sys.executable, "-m", "specklekit", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process.stderr.readline()
        finally:
            process.send_signal(signal.SIGINT)
            try:
                log = process.communicate(timeout=PATIENCE_S)[1]
            finally:
                process.kill()
    assert process.returncode == 0, log
    assert "Traceback" not in log, log


@contextmanager
def served(*arguments):
    """Yields the page's address."""
    with running("lab", *arguments, "--port", "0", "--no-browser") as line:
        yield re.search(r"http://\S+", line)[0]


@contextmanager
def served_here(source):
    """The same on a thread, which starts sooner and can drive a test's own devices."""
    from specklekit.lab.live import LiveBench
    from specklekit.lab.server import serve

    addresses = queue.SimpleQueue()
    stop = threading.Event()
    thread = threading.Thread(target=serve, args=(LiveBench(source), 0, addresses.put, stop), daemon=True)
    thread.start()
    try:
        yield addresses.get(timeout=PATIENCE_S)
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join(PATIENCE_S)


@contextmanager
def browser_page(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=QUIET.split()) as browser:
        context = browser.new_context(viewport=WINDOW)
        context.set_default_timeout(PATIENCE_S * 1000)
        yield context.new_page()
