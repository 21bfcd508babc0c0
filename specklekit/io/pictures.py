"""An image file, a folder of them, or a folder for each class, as one stack that is read as it is sliced."""

import bisect
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from optics.rows import Array, LazyRows
from specklekit.io.address import Address, reading
from specklekit.io.arrays import MAX_LOADED_VALUES, choose_array
from specklekit.io.kinds import ARRAY_SUFFIXES, IMAGE_SUFFIXES, TIFF_SUFFIXES

_ORIGINALS = *TIFF_SUFFIXES, ".png"
_LOOKED_AT_FOR_COLOUR = 64
_RGB = 3
_KIND = "an image"


class _Part(NamedTuple):
    """Consecutive pictures of one file: (n, rows, columns), with or without a last axis of channels."""

    file: Path
    pictures: LazyRows


class Pictures:
    """Pictures of one size and bit depth, in the order of ``files``."""

    def __init__(self, files: Sequence[Path], name: str | None = None, planes_are_frames: bool = False) -> None:
        self._parts = _parts_of(files, name, planes_are_frames)
        self._starts = [0, *itertools.accumulate(len(part.pictures) for part in self._parts)]
        self.count = self._starts[-1]
        first = self._parts[0]
        self.size = first.pictures.shape[1:3]
        for part in self._parts:
            if part.pictures.shape[1:3] != self.size:
                raise ValueError(f"{part.file} has {part.pictures.shape[1:3]} pixels, and {first.file} {self.size}")
        if not self.count or not 0 < math.prod(self.size) <= MAX_LOADED_VALUES:
            raise ValueError(f"{first.file} is empty, or over the limit of {MAX_LOADED_VALUES:,} values")
        self._dtype = _read_part(first, 0, 1).dtype

    def folder_names(self) -> Array:
        """For each picture, the name of the folder that it lies in."""
        return np.repeat([part.file.parent.name for part in self._parts], np.diff(self._starts))

    def in_colour(self) -> bool:
        """Grey that was saved as red, green and blue is not colour."""
        with_channels = [part for part in self._parts if len(part.pictures.shape) == 4]
        step = max(1, len(with_channels) // _LOOKED_AT_FOR_COLOUR)
        return any(has_colour(_read_part(part, 0, 1)) for part in with_channels[::step])

    def rows(self, colour: bool = False) -> LazyRows:
        """(n, rows, columns), or with ``colour`` (n, rows, columns, 3)."""
        shape = (*self.size, _RGB) if colour else self.size

        def read(start: int, stop: int) -> Array:
            if (stop - start) * math.prod(shape) > MAX_LOADED_VALUES:
                raise ValueError(
                    f"{stop - start:,} images of {shape} are over the limit of {MAX_LOADED_VALUES:,} values"
                )
            values = np.empty((stop - start, *shape), self._dtype)
            row = start
            while row < stop:
                file, pictures = self._run_from(row, stop)
                in_form = _as_colour(pictures) if colour else as_grey(pictures, file)
                values[row - start :][: len(pictures)] = in_form
                row += len(pictures)
            return values

        return LazyRows((self.count, *shape), read)

    def _run_from(self, start: int, stop: int) -> tuple[Path, Array]:
        """As many of these pictures as lie in one part."""
        number = bisect.bisect_right(self._starts, start) - 1
        part = self._parts[number]
        before = self._starts[number]
        pictures = _read_part(part, start - before, stop - before)
        if pictures.dtype != self._dtype:
            raise ValueError(f"{part.file} holds {pictures.dtype}, and {self._parts[0].file} {self._dtype}")
        return part.file, pictures


def open_pictures(address: Address) -> Pictures:
    if address.axis not in (None, 0):
        raise ValueError(f"{address.file} holds images, which have no axis to choose: leave out @{address.axis}")
    files = [address.file]
    if address.file.is_dir():
        files = _files_in(address.file) or _files_of_classes(address.file)
    if not files:
        raise ValueError(f"{address.file} holds no TIFF or PNG images, nor any other images or arrays")
    if address.name and files[0].suffix.lower() not in ARRAY_SUFFIXES:
        raise ValueError(f"{address.file} holds images, which have no names: leave out :{address.name}")
    return Pictures(files, address.name, planes_are_frames=address.axis == 0)


def has_class_folders(path: Path) -> bool:
    return path.is_dir() and not _files_in(path) and bool(_files_of_classes(path))


def _entries(folder: Path) -> list[Path]:
    """In the order of the numbers in their names, so that 10 follows 9."""

    def padded(entry: Path) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), entry.name.lower())

    return sorted((entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))), key=padded)


def _files_in(folder: Path) -> list[Path]:
    """Its images, or if it has none its arrays. A JPEG or BMP with the name of a TIFF or PNG is a preview of that."""
    entries = _entries(folder)
    originals = {entry.stem for entry in entries if entry.suffix.lower() in _ORIGINALS}
    images = [entry for entry in entries if entry.suffix.lower() in IMAGE_SUFFIXES]
    images = [image for image in images if image.suffix.lower() in _ORIGINALS or image.stem not in originals]
    return images or [entry for entry in entries if entry.suffix.lower() in ARRAY_SUFFIXES]


def _files_of_classes(folder: Path) -> list[Path]:
    return [file for entry in _entries(folder) if entry.is_dir() for file in _files_in(entry)]


def _parts_of(files: Sequence[Path], name: str | None, planes_are_frames: bool) -> list[_Part]:
    parts = []
    in_a_series: set[Path] = set()
    for file in files:
        if file.suffix.lower() in ARRAY_SUFFIXES:
            parts.append(_array_part(Address(file, name)))
        elif file.suffix.lower() not in TIFF_SUFFIXES:
            parts.append(_image_part(file))
        elif file.resolve() not in in_a_series:  # each file of an OME-TIFF series gives the whole series
            from specklekit.io.tiff import open_tiff

            with reading(file, _KIND):
                content = open_tiff(file, planes_are_frames)
            in_a_series |= content.files
            parts += [_Part(file, series) for series in content.series]
    return parts


def _array_part(address: Address) -> _Part:
    array = choose_array(address, ["frames", "frame"], least_axes=2)
    if len(array.shape) == 2:
        return _Part(address.file, LazyRows((1, *array.shape), lambda start, stop: array.whole()[None][start:stop]))
    if len(array.shape) != 3 or array.from_matlab:
        raise ValueError(f"{address.file} holds an array of {array.shape}, and each file of a folder needs a picture")
    return _Part(address.file, array.rows())


def _image_part(file: Path) -> _Part:
    from PIL import Image

    with reading(file, _KIND), Image.open(file) as image:
        channels = () if image.mode != "P" and len(image.getbands()) == 1 else (_RGB,)
        shape = (1, image.height, image.width, *channels)
    return _Part(file, LazyRows(shape, lambda start, stop: _decode(file)[None][start:stop]))


def _decode(file: Path) -> Array:
    from PIL import Image

    with Image.open(file) as image:
        if image.format == "PNG" and len(image.getbands()) > 1:
            import imagecodecs  # Pillow would keep only the high byte of 16-bit channels

            return np.asarray(imagecodecs.png_decode(file.read_bytes()))
        return np.asarray(image.convert("RGB") if image.mode in ("P", "CMYK") else image)


def _read_part(part: _Part, start: int, stop: int) -> Array:
    with reading(part.file, _KIND):
        return part.pictures[start:stop]


def has_colour(pictures: Array) -> bool:
    """A second or fourth channel is transparency."""
    if pictures.ndim < 4 or pictures.shape[-1] < _RGB:
        return False
    return bool((pictures[..., 1:_RGB] != pictures[..., :1]).any())


def as_grey(pictures: Array, file: Path) -> Array:
    """(n, rows, columns) from pictures that may have channels."""
    if has_colour(pictures):
        advice = f"; if its planes are frames, write {file}@0" if file.suffix.lower() in TIFF_SUFFIXES else ""
        raise ValueError(f"{file} is in colour; save the raw grey frames, or one channel{advice}")
    return pictures[..., 0] if pictures.ndim == 4 else pictures


def _as_colour(pictures: Array) -> Array:
    """Grey pictures keep one channel, which broadcasts."""
    if pictures.ndim == 3:
        return pictures[..., None]
    return pictures[..., :_RGB] if pictures.shape[-1] >= _RGB else pictures[..., :1]
