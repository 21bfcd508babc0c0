"""Byte for byte, what the board's script sends to each panel.

The transcripts follow the controllers' command tables, with the values of the module maker's (Adafruit's) drivers.
"""

import json
import sys
from types import SimpleNamespace

import pytest

from devices.boards import lcd
from devices.boards.packets import CONFIGURE, SHOW

HARD_RESET = "reset 0 / wait 50 / reset 1 / wait 50"
ST7735R_START = """
    C 01 / wait 150 / C 11 / wait 500
    C b1 / D 012c2d / C b2 / D 012c2d / C b3 / D 012c2d012c2d / C b4 / D 07
    C c0 / D a20284 / C c1 / D c5 / C c2 / D 0a00 / C c3 / D 8a2a / C c4 / D 8aee / C c5 / D 0e
    C 20 / C 36 / D {order} / C 3a / D 05 / C 13 / wait 10
    C 2a / D {columns} / C 2b / D {rows} / C 2c / D {black} / C 29 / wait 100
"""


def steps(transcript):
    return [step.strip() for step in transcript.strip().replace("\n", "/").split("/")]


@pytest.fixture
def sent(monkeypatch):
    """The steps so far: "C" and "D" for bytes with the D/C pin low and high, the reset pin, and waits in ms."""
    log = []
    levels = {}

    class Pin:
        OUT = 1

        def __init__(self, name, mode=0, value=None):
            self.name = name
            levels[name] = value

        def value(self, level):
            levels[self.name] = level
            if self.name == "reset":
                log.append(f"reset {level}")

    class SPI:
        def __init__(self, bus, baudrate, polarity, phase):
            assert (bus, baudrate, polarity, phase) == (1, 2_000_000, 0, 0)

        def write(self, data):
            assert levels["cs"] == 0
            if levels["dc"] == 0:
                log.extend(f"C {byte:02x}" for byte in data)
            elif log[-1].startswith("D"):
                log[-1] += data.hex()
            else:
                log.append(f"D {data.hex()}")

    def sleep(seconds):
        if seconds:
            log.append(f"wait {seconds * 1000:.0f}")

    monkeypatch.setitem(sys.modules, "machine", SimpleNamespace(Pin=Pin, SPI=SPI))
    monkeypatch.setattr(lcd, "time", SimpleNamespace(sleep=sleep))
    yield log
    assert levels["cs"] == 1


def configure(**settings):
    pins = {"spi": 1, "cs": "cs", "dc": "dc", "reset": "reset"}
    lcd.handle(CONFIGURE, json.dumps({"pins": pins, "spi_hz": 2_000_000} | settings).encode())


@pytest.mark.parametrize(
    ("tab", "order", "columns", "rows"),
    [
        ("red", "c8", "0000007f", "0000009f"),
        ("black", "c0", "0000007f", "0000009f"),
        ("green", "c8", "00020081", "000100a0"),
    ],
)
def test_the_st7735r_starts_as_its_maker_says(sent, tab, order, columns, rows):
    configure(panel="st7735r", tab=tab, shape=[1, 2], segment_px=[1, 1], origin=[0, 0], greys=[0, 31], bits=1)
    start = ST7735R_START.format(order=order, columns=columns, rows=rows, black="0000" * 160 * 128)
    assert sent == steps(HARD_RESET) + steps(start)


def test_the_st7735r_gets_a_window_of_big_endian_rgb565(sent):
    configure(panel="st7735r", tab="red", shape=[1, 3], segment_px=[2, 2], origin=[5, 7], greys=[0, 16, 31], bits=2)
    sent.clear()
    lcd.handle(SHOW, bytes([0b00_01_10]))
    line = "ffff" * 2 + "8430" * 2 + "0000" * 2
    assert sent == steps(f"C 2a / D 0007000c / C 2b / D 00050006 / C 2c / D {line * 2}")


def test_the_pcd8544_starts_as_its_maker_says_and_gets_columns_of_eight(sent):
    layout = {"shape": [1, 2], "segment_px": [3, 2], "origin": [6, 1], "greys": [0, 1], "bits": 1}
    configure(panel="pcd8544", bias=4, voltage=80, **layout)
    assert sent == steps(f"{HARD_RESET} / C 21 / C 14 / C d0 / C 20 / C 0c / C 40 / C 80 / D {'ff' * 504}")
    sent.clear()
    lcd.handle(SHOW, bytes([0b10]))
    first_bank = "ff" * 3 + "3f" * 2 + "ff" * 79  # rows 6 and 7 of columns 3 and 4 are clear
    second_bank = "ff" * 3 + "fe" * 2 + "ff" * 79  # and so is row 8
    assert sent == steps(f"C 40 / C 80 / D {first_bank}{second_bank}{'ff' * 4 * 84}")
