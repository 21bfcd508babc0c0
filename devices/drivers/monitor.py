"""An SLM that the computer sees as a monitor."""

import os
from typing import Literal

import numpy as np
from pydantic import Field

from devices.drivers.extras import import_extra
from devices.errors import DeviceError
from devices.rig.interfaces import SLMSettings
from optics.rows import Array
from optics.settings import Shape

_CENTRED_ON_DISPLAY = 0x2FFF0000  # SDL adds the display's number, and turns it into a position on the desktop


class MonitorSettings(SLMSettings):
    driver: Literal["monitor"]
    display: int = Field(default=1, ge=0)
    """Counting from 0, which is the main screen."""
    position: tuple[int, int] | None = None
    """The top row and left column of the window on the desktop, in place of ``display``."""
    resolution: Shape | None = None

    def open(self) -> "Monitor":
        return Monitor(self)


class Monitor:
    """A borderless window with one pixel for each of the display's, and the grey level in all three colours."""

    levels = 256

    def __init__(self, settings: MonitorSettings) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_WINDOWS_DPI_AWARENESS", "permonitorv2")  # or Windows would scale the picture
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        self._pygame = import_extra("pygame", "monitor")
        try:
            self._open(settings)
        except (self._pygame.error, DeviceError) as error:
            self._pygame.display.quit()
            raise DeviceError(f"cannot open the monitor SLM: {error}") from None

    def _open(self, settings: MonitorSettings) -> None:
        pygame = self._pygame
        pygame.display.init()
        if pygame.display.get_driver() in ("offscreen", "dummy"):
            raise DeviceError("there is no display")
        sizes = pygame.display.get_desktop_sizes()
        if settings.position and not settings.resolution:
            raise ValueError("slm.position needs slm.resolution")
        if not settings.position and settings.display >= len(sizes):
            raise DeviceError(f"there is no display {settings.display}; counting from 0, the sizes are {sizes}")
        width, height = settings.resolution[::-1] if settings.resolution else sizes[settings.display]
        place = settings.position[::-1] if settings.position else (_CENTRED_ON_DISPLAY + settings.display,) * 2
        self._window = pygame.Window("specklekit", (width, height), place, borderless=True, always_on_top=True)
        self.shape: tuple[int, int] = (height, width)
        pygame.mouse.set_visible(False)
        self.show(np.zeros(self.shape, np.uint8))

    def show(self, image: Array) -> None:
        self._pygame.event.clear()
        surface = self._window.get_surface()
        if surface.get_size() != self.shape[::-1] or surface.get_bitsize() < 24:
            raise DeviceError("the SLM's window was resized or has under 24 bits, so it is not pixel-exact")
        picture = self._pygame.image.frombuffer(image.data, self.shape[::-1], "P")
        picture.set_palette([(grey,) * 3 for grey in range(256)])
        surface.blit(picture, (0, 0))
        self._window.flip()

    def close(self) -> None:
        self._window.destroy()
        self._pygame.display.quit()
