"""Patterns for an SLM, from a table, a file of arrays or images."""

import math

import numpy as np

from optics.backend import Backend
from optics.description import Modulation, Pair
from optics.rows import Array, LazyRows, Rows, block_rows, spread
from specklekit.io.address import Address, Location, locate
from specklekit.io.arrays import StoredArray, choose_array
from specklekit.io.frames import as_stack
from specklekit.io.kinds import ARRAYS_AND_IMAGES, TABLES, Kind, kind_of, require_kind
from specklekit.io.pictures import open_pictures
from specklekit.io.tables import Layout

_LOOKED_AT = 256
_TWELVE_BITS = 2**12  # 16-bit greys that stay below this belong to a panel with fewer bits


def read_patterns(location: Location, backend: Backend, layout: Layout | None = None, greys: int | None = None) -> Rows:
    """(n, *input_shape) in the SLM's own units. The file may also hold one pattern alone, or a flat row for each."""
    address = locate(location)
    rows, columns = backend.input_shape
    stored = open_patterns(address, layout)
    if isinstance(stored, StoredArray):
        stored = _along_its_axis(address, stored, (rows, columns))
    return in_slm_units(_in_shape(stored, (rows, columns)), backend.modulation, greys, address)


def open_patterns(address: Address, layout: Layout | None) -> StoredArray | Rows:
    """An array whose axes are yet to be told apart, or else a row or a picture for each pattern."""
    needed = "patterns, as a table, arrays or images"
    kind = require_kind(address, *ARRAYS_AND_IMAGES, *TABLES, Kind.RECORDING, needed=needed)
    if kind in TABLES:
        from specklekit.io.tables.reader import read_numbers

        return read_numbers(address, layout or Layout())
    if kind in (Kind.IMAGE, Kind.FOLDER):
        return open_pictures(address).rows()
    return choose_array(address, ["patterns"], least_axes=2)


def _along_its_axis(address: Address, array: StoredArray, shape: Pair) -> Rows:
    if len(array.shape) == 4:
        return as_stack(address, array)
    if address.axis is not None or not array.from_matlab or array.shape[:-1] != shape:
        return array.rows(address.axis or 0)
    if array.shape[1:] == shape:
        raise ValueError(
            f"{address} is a cube, so either end could count the patterns: "
            f"write {address}@0 for the first axis, or {address}@-1 for the last"
        )
    return array.rows(-1)


def _in_shape(values: Rows, shape: Pair) -> Rows:
    """Any other shape is left for whoever shows the patterns to refuse."""
    if values.shape[1:] == (math.prod(shape),):
        return LazyRows((values.shape[0], *shape), lambda start, stop: values[start:stop].reshape(-1, *shape))
    if values.shape == shape:
        return values[:][None]
    return values


def sample_of(patterns: Rows) -> Array:
    return spread(patterns, min(_LOOKED_AT, block_rows(math.prod(patterns.shape[1:]))))


def in_slm_units(patterns: Rows, modulation: Modulation, greys: int | None, address: Address | None) -> Rows:
    """Greys become amplitudes or radians: ``greys`` levels span 0 to 1, or a turn. 0 leaves the values as they are."""
    if modulation == "binary":
        return patterns
    if greys is None:
        greys = _count_greys(sample_of(patterns), modulation, address)
    if greys == 0:
        return patterns
    if greys == 1:
        raise ValueError("--greys must be 2 or more, or 0 for patterns that are not greys")
    greys_in_unit = np.float32(greys - 1 if modulation == "amplitude" else greys / math.tau)

    def read(start: int, stop: int) -> Array:
        values = patterns[start:stop]
        if values.size and not 0 <= values.min() <= values.max() < greys:
            raise ValueError(f"the patterns hold {values.min()} to {values.max()}, which are not among {greys} greys")
        return values / greys_in_unit

    return LazyRows(patterns.shape, read)


def _count_greys(sample: Array, modulation: Modulation, address: Address | None) -> int:
    """Unsigned integers of 8 or 16 bits are greys. Whole numbers that may be something else get a question."""
    if sample.dtype.kind not in "uif" or not sample.size or (sample != np.round(sample)).any() or sample.min() < 0:
        return 0
    has_grey_type = sample.dtype in (np.uint8, np.uint16)
    type_greys: int = 2 ** (8 * sample.dtype.itemsize)
    if has_grey_type and address and kind_of(address) in (Kind.IMAGE, Kind.FOLDER):
        return type_greys
    top = sample.max()
    could_be_units = top <= (1 if modulation == "amplitude" else math.tau)
    if has_grey_type and not could_be_units and (sample.dtype == np.uint8 or top >= _TWELVE_BITS):
        return type_greys
    could_be_levels = has_grey_type and modulation == "phase" and top > 0
    if could_be_units and not could_be_levels:
        return 0
    units = "amplitudes" if modulation == "amplitude" else "radians"
    raise ValueError(
        f"the patterns hold whole numbers up to {top:g}: if they are grey levels, give --greys with the number in "
        f"the SLM's whole range, such as 256; if they are {units}, give --greys 0"
    )
