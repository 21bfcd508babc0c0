"""An ST7735R or PCD8544 panel on a MicroPython board."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from devices.boards.packets import SHOW
from devices.link.board import Board, Serial
from devices.rig.interfaces import Grid, SLMSettings
from optics.rows import Array
from optics.settings import Settings

Pin = int | Annotated[str, Field(max_length=32)]

PANELS = {"st7735r": ((160, 128), 32, 12_000_000), "pcd8544": ((48, 84), 2, 1_000_000)}
"""Shape, grey levels and the vendor's SPI clock."""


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
        shape, levels, _ = PANELS[self.panel]
        if self.modulation == "phase" or (self.modulation == "amplitude" and levels == 2):
            raise ValueError(f"the {self.panel} panel cannot show {self.modulation} patterns")
        if len(self.greys(levels)) > 256:
            raise ValueError("grey_table may have at most 256 entries on this driver")
        self.grid(shape)
        return self

    def open(self) -> "Lcd":
        return Lcd(self)


class Lcd:
    def __init__(self, settings: LcdSettings) -> None:
        self.shape, self.levels, self._spi_hz = PANELS[settings.panel]
        self.board, self._settings = Board(settings, settings.driver, "lcd"), settings

    def arrange(self, grid: Grid, greys: Array) -> None:
        self._bits = (len(greys) - 1).bit_length()
        own = self._settings.model_dump(include={"panel", "pins", "tab", "bias", "voltage"}, exclude_none=True)
        layout = {"shape": grid.shape, "segment_px": grid.cell, "origin": grid.origin, "greys": greys.tolist()}
        self.board.configure(own | layout | {"bits": self._bits, "spi_hz": self._settings.spi_hz or self._spi_hz})

    def show(self, indices: Array) -> None:
        bits = np.unpackbits(indices.astype(np.uint8).reshape(-1, 1), axis=1, count=self._bits, bitorder="little")
        self.board.ask(SHOW, np.packbits(bits, bitorder="little").tobytes(), work_s=5e-5 * indices.size)

    def close(self) -> None:
        self.board.close()
