"""Serving the page to this machine's own browser, and to nobody else."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any

from bokeh.application import Application
from bokeh.application.handlers.function import FunctionHandler
from bokeh.layouts import column
from bokeh.models import TabPanel, Tabs
from bokeh.server.server import BaseServer
from bokeh.server.tornado import BokehTornado
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from tornado.web import ErrorHandler

from specklekit.lab.bench_tab import BenchTab
from specklekit.lab.feedback_tab import bit_panel, memory_panel
from specklekit.lab.live import LiveBench

_POLL_MS = 20


class _OwnOriginOnly(BokehTornado):  # type: ignore[misc]
    """Bokeh guards only its socket. Another site must not frame the page, nor reach it under a name of its own."""

    def find_handler(self, request: Any, **options: Any) -> Any:
        own, headers = f"http://{request.host}", request.headers
        foreign = headers.get("Origin", own) != own or headers.get("Sec-Fetch-Site", "none") not in (
            "none",
            "same-origin",
        )
        if foreign or request.host not in self.websocket_origins or request.host_name not in ("127.0.0.1", "localhost"):
            return self.get_handler_delegate(request, ErrorHandler, {"status_code": 403})
        return super().find_handler(request, **options)


def serve(bench: LiveBench, port: int, ready: Callable[[str], object], stop: threading.Event) -> None:
    """Drive the bench on this thread until ``stop``, since a monitor's window needs the main one. Port 0 is any."""
    try:
        sockets = bind_sockets(port, "127.0.0.1")
    except OSError as error:
        raise ValueError(f"port {port} cannot be used ({error.strerror}): choose another with --port") from None
    port = sockets[0].getsockname()[1]

    def page(document: Any) -> None:
        tab, feedback = BenchTab(bench), column(bit_panel(), memory_panel())
        document.title = "specklekit lab"
        document.add_root(
            Tabs(
                tabs=[TabPanel(child=tab.layout, title="Bench"), TabPanel(child=feedback, title="Feedback")], margin=16
            )
        )
        document.add_periodic_callback(tab.update, _POLL_MS)
        document.on_session_destroyed(lambda context: setattr(bench, "viewers", bench.viewers - 1))
        bench.viewers += 1

    async def listen() -> None:
        hosts = [f"{name}:{port}" for name in ("127.0.0.1", "localhost")]
        site = _OwnOriginOnly({"/": Application(FunctionHandler(page))}, extra_websocket_origins=hosts)
        http = HTTPServer(site)
        http.add_sockets(sockets)
        BaseServer(IOLoop.current(), site, http).start()
        ready(f"http://{hosts[0]}/")
        while not stop.is_set():
            await asyncio.sleep(0.1)
        http.stop()

    threading.Thread(target=lambda: asyncio.run(listen()), daemon=True).start()
    try:
        bench.run(stop)
    finally:
        stop.set()
