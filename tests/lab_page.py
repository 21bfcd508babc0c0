"""`specklekit lab` in a process of its own, and headless Chromium on its page."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
COUNT_FRAMES = """async (ms) => {  // repaints that show a new frame
    const source = Bokeh.documents[0].get_model_by_name("frame");
    const view = [...Bokeh.index.all_views()].find(v => v.model.renderers?.some(r => r.data_source === source));
    const painted = new Set();
    view.repainted.connect(() => painted.add(source.data.image[0]));
    await new Promise(done => setTimeout(done, ms));
    return painted.size;
}"""


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "specklekit", "lab", *map(str, arguments), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stderr.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)
            log = process.communicate(timeout=30)[1]
    assert process.returncode == 0 and "Traceback" not in log, log


@contextmanager
def browser_page(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=QUIET.split()) as browser:
        page = browser.new_page(viewport={"width": 1250, "height": 820})
        page.set_default_timeout(30_000)
        yield page
