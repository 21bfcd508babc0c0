"""The pictures of a TIFF file, read a page at a time. An OME-TIFF series may go on in other files."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile

from optics.rows import Array, LazyRows
from specklekit.io.arrays import read_mapped

_COLOUR = tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR
_SIGNS_OF_DAMAGE = "invalid page offset", "circular reference", "corrupted", "failed to reshape"
_DAMAGED = "it is cut short or damaged"


class TiffContent(NamedTuple):
    series: list[LazyRows]
    """Each is (n, rows, columns), or (n, rows, columns, channels)."""
    files: set[Path]
    """Every file that holds a part of them."""


def open_tiff(file: Path, planes_are_frames: bool = False) -> TiffContent:
    """``planes_are_frames`` undoes tifffile's habit of saving three or four frames as the planes of a colour image."""
    content = TiffContent([], {file.resolve()})
    with _refusing_damage(), tifffile.TiffFile(file) as tiff:
        for series in tiff.series:
            is_contiguous = series.dataoffset is not None and not series.is_multifile
            pages = [series.keyframe] if is_contiguous else list(series)
            absent = sum(page is None for page in pages)
            if absent:
                raise ValueError(f"{absent} of its {len(pages)} pages are missing; keep a series' files together")
            content.files.update(Path(page.parent.filehandle.path).resolve() for page in _one_of_each_file(pages))
            planes = _mapped_pages(series) if is_contiguous else _decoded_pages(series, pages)
            content.series.append(_as_pictures(series, planes, planes_are_frames))
    if not content.series:
        raise ValueError("it holds no image")
    return content


def _one_of_each_file(pages: list[Any]) -> list[Any]:
    return list({id(page.parent): page for page in pages}.values())


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile only logs that a file is cut short, and goes on with the pages that it found."""
    messages: list[str] = []

    def hold_back(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(hold_back)
    try:
        yield
    finally:
        logger.removeFilter(hold_back)
    if any(sign in message for message in messages for sign in _SIGNS_OF_DAMAGE):
        raise ValueError(_DAMAGED)


def _mapped_pages(series: Any) -> LazyRows:
    """Uncompressed pages that follow one another. ImageJ's large files list only the first of them."""
    page_shape = series.keyframe.shape
    shape = (series.size // math.prod(page_shape), *page_shape)
    dtype = series.dtype.newbyteorder(series.parent.byteorder)
    file = Path(series.keyframe.parent.filehandle.path)
    offset = series.dataoffset
    if offset + series.nbytes > file.stat().st_size:
        raise ValueError(_DAMAGED)

    def read(start: int, stop: int) -> Array:
        index = (slice(start, stop), *[slice(None)] * len(page_shape))
        return read_mapped(file, dtype, offset, shape, index).astype(dtype.newbyteorder("="), copy=False)

    return LazyRows(shape, read)


def _decoded_pages(series: Any, pages: list[Any]) -> LazyRows:
    if any(map(_ends_beyond_its_file, pages)):
        raise ValueError(_DAMAGED)
    page_shape = series.keyframe.shape
    lock = threading.Lock()

    def read(start: int, stop: int) -> Array:
        values = np.empty((stop - start, *page_shape), series.dtype)
        for row, page in enumerate(pages[start:stop]):
            with lock:
                page.parent.filehandle.open()
                try:
                    values[row] = page.asarray()
                finally:
                    page.parent.filehandle.close()
        return values

    return LazyRows((len(pages), *page_shape), read)


def _ends_beyond_its_file(page: Any) -> bool:
    """tifffile would fill the rest with zeros."""
    strips = zip(page.dataoffsets, page.databytecounts, strict=True)
    return any(start + length > page.parent.filehandle.size for start, length in strips)


def _as_pictures(series: Any, pages: LazyRows, planes_are_frames: bool) -> LazyRows:
    page = series.keyframe
    is_planar = page.axes.startswith("S")
    if is_planar and page.photometric in _COLOUR and not planes_are_frames:
        count, channels, *size = pages.shape
        return LazyRows((count, *size, channels), lambda start, stop: np.moveaxis(pages[start:stop], 1, -1))
    counting_axes = [axis for axis, length in zip(series.axes, series.shape, strict=True) if length > 1]
    if len([axis for axis in counting_axes if axis not in "YXS"]) > 1:
        raise ValueError(f"it has the axes {series.axes} of {series.shape}; save one channel or plane as a plain stack")
    if page.axes.startswith("Y"):
        return pages
    count, in_page, *size = pages.shape

    def read(start: int, stop: int) -> Array:
        first_page, skipped = divmod(start, in_page)
        pictures = pages[first_page : math.ceil(stop / in_page)].reshape(-1, *size)
        return pictures[skipped : skipped + stop - start]

    return LazyRows((count * in_page, *size), read)
