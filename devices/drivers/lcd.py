"""An ST7735R or PCD8544 panel on a MicroPython board."""

import math
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from devices.boards.packets import SHOW
from devices.link.board import Board, Serial
from devices.rig.grid import Grid
from devices.rig.settings import SLMSettings
from optics.rows import Array
from optics.settings import Settings

Pin = int | Annotated[str, Field(max_length=32)]


class PanelModel(NamedTuple):
    shape: tuple[int, int]
    levels: int
    spi_hz: int
    """The vendor's clock."""
    bits_per_pixel: int


PANELS = {
    "st7735r": PanelModel(shape=(160, 128), levels=32, spi_hz=12_000_000, bits_per_pixel=16),
    "pcd8544": PanelModel(shape=(48, 84), levels=2, spi_hz=1_000_000, bits_per_pixel=1),
}

_SEGMENT_S = 5e-4  # allowed to the board's interpreter. A Raspberry Pi Pico takes half of this


class Pins(Settings):
    """The defaults suit a Raspberry Pi Pico. Without ``sck`` and ``mosi`` the bus uses its own pins."""

    spi: int = 0
    sck: Pin | None = None
    mosi: Pin | None = None
    cs: Pin = 17
    dc: Pin = 20
    reset: Pin = 21


class LcdSettings(SLMSettings, Serial):
    driver: Literal["micropython-lcd"]
    panel: Literal["st7735r", "pcd8544"] = "st7735r"
    pins: Pins = Pins()
    spi_hz: int | None = Field(default=None, gt=0)
    tab: Literal["red", "green", "black"] = "red"
    bias: int = Field(default=4, ge=0, le=7)
    voltage: int = Field(default=80, ge=0, le=127)

    @model_validator(mode="after")
    def _panel_can(self) -> Self:
        model = PANELS[self.panel]
        if self.modulation == "phase" or (self.modulation == "amplitude" and model.levels == 2):
            raise ValueError(f"the {self.panel} panel cannot show {self.modulation} patterns")
        if len(self.greys(model.levels)) > 256:
            raise ValueError("grey_table may have at most 256 entries on this driver")
        self.grid(model.shape)
        return self

    def open(self) -> Lcd:
        return Lcd(self)


class Lcd:
    def __init__(self, settings: LcdSettings) -> None:
        model = PANELS[settings.panel]
        self.shape = model.shape
        self.levels = model.levels
        self._settings = settings
        self._spi_hz = settings.spi_hz or model.spi_hz
        self._spi_s = math.prod(model.shape) * model.bits_per_pixel / self._spi_hz
        self.board = Board(settings, settings.driver, "lcd")

    def arrange(self, grid: Grid, greys: Array) -> None:
        self._bits = (len(greys) - 1).bit_length()
        own = self._settings.model_dump(include={"panel", "pins", "tab", "bias", "voltage"}, exclude_none=True)
        layout = {"shape": grid.shape, "segment_px": grid.cell, "origin": grid.origin, "greys": greys.tolist()}
        self.board.configure(own | layout | {"bits": self._bits, "spi_hz": self._spi_hz})

    def show(self, indices: Array) -> None:
        bits = np.unpackbits(indices.astype(np.uint8).reshape(-1, 1), axis=1, count=self._bits, bitorder="little")
        packed = np.packbits(bits, bitorder="little").tobytes()
        self.board.ask(SHOW, packed, work_s=_SEGMENT_S * indices.size + self._spi_s)

    def close(self) -> None:
        self.board.close()
