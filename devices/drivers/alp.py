"""A ViALUX DMD, through the ALP4lib wrapper of the maker's ALP library."""

import os
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from devices.drivers.extras import faults_of, import_extra, printing_to_stderr
from devices.errors import DeviceError
from devices.rig.settings import SLMSettings
from optics.rows import Array

LIBRARY_FOLDER = "SPECKLEKIT_ALP_FOLDER"
"""The environment variable for a library in an unusual place. A set-up file may not name code to load."""

_NAME = "the ALP DMD"
_ON = 255  # the library reads the top bit of a byte
_LONGEST_PICTURE_US = 10**7
_STILL_PICTURE_US = 1000  # a single picture repeats at this period, and halting waits for the end of one


class _RowLayout(NamedTuple):
    bytes_in_all: int
    bytes_skipped: int


_PACKED_ROWS = {1024: _RowLayout(128, 0), 1400: _RowLayout(176, 1), 1920: _RowLayout(256, 0)}
"""By the DMD's width, from the maker's header. Any other DMD gets a byte for each mirror."""


class AlpSettings(SLMSettings):
    driver: Literal["alp"]
    settle_s: float = Field(default=0.002, ge=0, le=60)
    """Mirrors turn in microseconds. This covers the start of a picture, one at a time."""
    version: Literal["4.1", "4.2", "4.3", "4.4", "5.0", "5.1"] = "4.3"
    serial: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _is_binary(self) -> Self:
        if self.modulation != "binary":
            raise ValueError(f"a DMD's mirrors are on or off, so it cannot show {self.modulation} patterns")
        return self

    def open(self) -> Alp:
        return Alp(self)


class Alp:
    """The device holds one sequence of one-bit pictures. As master, it gives a pulse at the start of each."""

    levels = 2

    def __init__(self, settings: AlpSettings) -> None:
        self._api = import_extra("ALP4", "alp")
        self._sequence: Any = None
        self._pictures = 0
        with faults_of(_NAME), printing_to_stderr():
            self._device = self._api.ALP4(version=settings.version, libDir=os.environ.get(LIBRARY_FOLDER))
            self._device.Initialize(settings.serial)
        try:
            self._inquire()
        except BaseException:
            self.close()
            raise

    def _inquire(self) -> None:
        with faults_of(_NAME):
            self.shape: tuple[int, int] = (self._device.nSizeY, self._device.nSizeX)
            self._layout = _PACKED_ROWS.get(self._device.nSizeX)
            self.capacity: int = self._device.DevInquire(self._api.ALP_AVAIL_MEMORY)
            self._allocate(1)  # only a sequence can be asked for its timing
            self._shortest_us: int = self._device.SeqInquire(self._api.ALP_MIN_PICTURE_TIME, self._sequence)

    def shortest_period_s(self) -> float:
        return self._shortest_us / 1e6

    def show(self, image: Array) -> None:
        self.load(image[None])
        self._run(_STILL_PICTURE_US, loop=True)

    def load(self, images: Array) -> None:
        self.load_bits(np.packbits(images, axis=2))

    def load_bits(self, pictures: Array) -> None:
        if self._layout is None:
            data = np.unpackbits(pictures, axis=2, count=self.shape[1]) * np.uint8(_ON)
        else:
            before = self._layout.bytes_skipped
            after = self._layout.bytes_in_all - before - pictures.shape[2]
            data = np.pad(pictures, ((0, 0), (0, 0), (before, after)))
        with faults_of(_NAME):
            self._device.Halt()  # a sequence that is running can be neither written nor freed
            self._device.Wait()
            if len(pictures) != self._pictures:
                self._allocate(len(pictures))
            self._device.SeqPut(data.ravel(), self._sequence)

    def play(self, period_s: float) -> None:
        picture_us = max(round(period_s * 1e6), self._shortest_us)
        if picture_us > _LONGEST_PICTURE_US:
            raise DeviceError(f"{_NAME} shows a picture for 10 s at most, and not for {period_s:g} s")
        self._run(picture_us, loop=False)

    def close(self) -> None:
        with faults_of(_NAME):
            self._device.Halt()
            self._device.Free()

    def _allocate(self, pictures: int) -> None:
        api = self._api
        if self._sequence is not None:
            with printing_to_stderr():
                self._device.FreeSeq(self._sequence)
        self._sequence = None
        self._pictures = 0
        self._sequence = self._device.SeqAlloc(nbImg=pictures, bitDepth=1)
        self._device.SeqControl(api.ALP_BIN_MODE, api.ALP_BIN_UNINTERRUPTED, self._sequence)  # no dark gap
        if self._layout is not None:
            self._device.SeqControl(api.ALP_DATA_FORMAT, api.ALP_DATA_BINARY_TOPDOWN, self._sequence)
        self._pictures = pictures

    def _run(self, picture_us: int, *, loop: bool) -> None:
        with faults_of(_NAME):
            # With no dark gap, a pulse as long as the picture would leave the camera no edge to trigger on.
            self._device.SetTiming(self._sequence, pictureTime=picture_us, synchPulseWidth=picture_us // 2)
            self._device.Run(self._sequence, loop=loop)
