"""Serving the page to this machine's own browser, and to nobody else."""

import asyncio
import functools
import logging
import threading
from collections.abc import Callable
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers.function import FunctionHandler
from bokeh.events import ConnectionLost, DocumentReady
from bokeh.layouts import column
from bokeh.models import CustomJS, TabPanel, Tabs
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import ErrorHandler

from specklekit.lab.bench_tab import BenchTab
from specklekit.lab.feedback_tab import BitPanel, MemoryPanel
from specklekit.lab.live import LiveBench
from specklekit.lab.widgets import on_value

_POLL_MS = 20
_STOP_POLL_S = 0.1
_LONGEST_STOP_S = 10
_OWN_NAMES = "127.0.0.1", "localhost"
# The last frame and its figures must not stay up as if they were live.
_ON_LOSING_THE_SERVER = """
    document.body.style.cssText = "font: bold 24px sans-serif; padding: 24px; box-sizing: border-box";
    document.body.textContent = "This page has lost the bench. If specklekit lab has stopped, start it. Then reload.";
"""


class _OwnOriginOnly(BokehTornado):  # type: ignore[misc]
    """Bokeh guards only its socket. Another site must not frame the page, nor reach it under a name of its own."""

    def find_handler(self, request: Any, **options: Any) -> Any:
        own_origin = f"http://{request.host}"
        is_own_origin = request.headers.get("Origin", own_origin) == own_origin
        is_own_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        is_own_host = request.host in self.websocket_origins and request.host_name in _OWN_NAMES
        if not (is_own_origin and is_own_site and is_own_host):
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **options)


def serve(bench: LiveBench, port: int, ready: Callable[[str], object], stop: threading.Event) -> None:
    """Drive the bench on this thread until ``stop``, since a monitor's window needs the main one. Port 0 is any."""
    try:
        sockets = bind_sockets(port, "127.0.0.1")
    except OSError as error:
        raise ValueError(f"port {port} cannot be used ({error.strerror}): choose another with --port") from None
    hosts = [f"{name}:{sockets[0].getsockname()[1]}" for name in _OWN_NAMES]

    async def listen() -> None:
        page = Application(FunctionHandler(functools.partial(_build_page, bench)))
        site = _OwnOriginOnly({"/": page}, extra_websocket_origins=hosts)
        http = HTTPServer(site)
        http.add_sockets(sockets)
        server = BaseServer(IOLoop.current(), site, http)
        server.start()
        ready(f"http://{hosts[0]}/")
        while not stop.is_set():
            await asyncio.sleep(_STOP_POLL_S)
        for library in ("bokeh", "tornado", "asyncio"):  # they log a traceback for each tab that is cut off
            logging.getLogger(library).setLevel(logging.CRITICAL)
        await server.stop_async()

    listener = threading.Thread(target=lambda: asyncio.run(listen()), daemon=True)
    listener.start()
    try:
        bench.run(stop)
    finally:
        stop.set()
        listener.join(_LONGEST_STOP_S)  # Bokeh's callbacks need worker threads, which an exiting Python refuses


def _build_page(bench: LiveBench, document: Any) -> None:
    """Called for each tab of a browser that opens the page."""
    bench_tab = BenchTab(bench)
    memory = MemoryPanel()
    feedback = column(BitPanel().layout, memory.layout)
    panels = [TabPanel(child=bench_tab.layout, title="Bench"), TabPanel(child=feedback, title="Feedback")]
    tabs = Tabs(tabs=panels, margin=(0, 8))
    on_value(tabs, lambda number: memory.run() if number else None, "active")

    def begin(event: object) -> None:
        """Not sooner, since the browser would never acknowledge frames that it got with the page itself."""
        document.add_periodic_callback(bench_tab.update, _POLL_MS)

    def leave(context: object) -> None:
        bench.viewers -= 1

    document.title = "specklekit lab"
    document.config.reconnect_session = False  # the page asks to be reloaded, and must not send on a half-open socket
    document.add_root(tabs)
    document.on_event(DocumentReady, begin)
    document.js_on_event(ConnectionLost, CustomJS(code=_ON_LOSING_THE_SERVER))
    document.on_session_destroyed(leave)
    bench.viewers += 1
