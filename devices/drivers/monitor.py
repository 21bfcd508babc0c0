"""An SLM that the computer sees as a monitor."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from devices.drivers.extras import import_extra
from devices.errors import DeviceError
from devices.rig.settings import SLMSettings
from optics.rows import Array
from optics.settings import Shape

_CENTRED_ON_DISPLAY = 0x2FFF0000  # SDL adds the display's number, and turns it into a position on the desktop
_PUMP_EVERY_S = 0.1
_GREYS = [(grey, grey, grey) for grey in range(256)]


class MonitorSettings(SLMSettings):
    driver: Literal["monitor"]
    display: int = Field(default=1, ge=0)
    """Counting from 0, which is the main screen."""
    position: tuple[int, int] | None = None
    """The top row and left column of the window on the desktop, in place of ``display``."""
    resolution: Shape | None = None

    @model_validator(mode="after")
    def _has_a_size(self) -> Self:
        if self.position and not self.resolution:
            raise ValueError("slm.position needs slm.resolution")
        return self

    def open(self) -> Monitor:
        return Monitor(self)


class _Window:
    """Borderless, with one pixel for each of the display's. Only the thread that opened it may use it."""

    def __init__(self, pygame: Any, settings: MonitorSettings) -> None:
        self._pygame = pygame
        try:
            self._open(settings)
        except (pygame.error, DeviceError) as error:
            pygame.display.quit()
            raise DeviceError(f"cannot open the monitor SLM: {error}") from None

    def _open(self, settings: MonitorSettings) -> None:
        pygame = self._pygame
        pygame.display.init()
        if pygame.display.get_driver() in ("offscreen", "dummy"):
            raise DeviceError("there is no display")
        sizes = pygame.display.get_desktop_sizes()
        if not settings.position and settings.display >= len(sizes):
            raise DeviceError(f"there is no display {settings.display}; counting from 0, the sizes are {sizes}")
        # SDL's pairs are (x, y), and ours (row, column).
        width, height = settings.resolution[::-1] if settings.resolution else sizes[settings.display]
        centred = _CENTRED_ON_DISPLAY + settings.display
        place = settings.position[::-1] if settings.position else (centred, centred)
        self._window = pygame.Window("specklekit", (width, height), place, borderless=True, always_on_top=True)
        self.shape: tuple[int, int] = (height, width)
        pygame.mouse.set_visible(False)
        self.draw(np.zeros(self.shape, np.uint8))

    def draw(self, image: Array) -> None:
        self._pygame.event.clear()
        size = self.shape[::-1]
        surface = self._window.get_surface()
        if surface.get_size() != size or surface.get_bitsize() < 24:
            raise DeviceError("the SLM's window was resized or has under 24 bits, so it is not pixel-exact")
        picture = self._pygame.image.frombuffer(image.data, size, "P")
        picture.set_palette(_GREYS)
        surface.blit(picture, (0, 0))
        self._window.flip()

    def answer_events(self) -> None:
        """A desktop greys out a window that does not answer, and asks one that was covered to draw itself again."""
        if any(event.type == self._pygame.WINDOWEXPOSED for event in self._pygame.event.get()):
            self._window.flip()

    def close(self) -> None:
        self._window.destroy()
        self._pygame.display.quit()


class Monitor:
    """The grey goes to all three colours. The window has a thread of its own, which answers the desktop while a
    pattern is held. macOS lets only the main thread have windows, so there it answers only as it draws."""

    levels = 256

    def __init__(self, settings: MonitorSettings) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_WINDOWS_DPI_AWARENESS", "permonitorv2")  # or Windows would scale the picture
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        pygame = import_extra("pygame", "monitor")
        self._owner = None if sys.platform == "darwin" else ThreadPoolExecutor(1, "specklekit-window")
        self._window: _Window = self._as_owner(_Window, pygame, settings)
        self.shape = self._window.shape
        self._closing = threading.Event()
        self._pump = threading.Thread(target=self._keep_answering, daemon=True)
        self._pump.start()

    def show(self, image: Array) -> None:
        self._as_owner(self._window.draw, image)

    def close(self) -> None:
        self._closing.set()
        self._pump.join()
        self._as_owner(self._window.close)
        if self._owner is not None:
            self._owner.shutdown()

    def _as_owner(self, work: Callable[..., Any], *arguments: object) -> Any:
        return work(*arguments) if self._owner is None else self._owner.submit(work, *arguments).result()

    def _keep_answering(self) -> None:
        while self._owner is not None and not self._closing.wait(_PUMP_EVERY_S):
            try:
                self._as_owner(self._window.answer_events)
            except RuntimeError:  # Python is ending, or the display has gone, which the next picture will report
                return
