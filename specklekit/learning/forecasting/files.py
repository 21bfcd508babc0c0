"""A series, and the target that it drives, from a user's files."""

from collections.abc import Collection

import numpy as np

from optics.rows import Array
from specklekit.io.address import Location, locate
from specklekit.io.inputs import read_array, read_training
from specklekit.io.kinds import TABLES, kind_of
from specklekit.io.tables import Layout
from specklekit.learning.forecasting.windows import as_table


def read_series(location: Location, layout: Layout, drop: Collection[str] = ()) -> Array:
    """(rows,) or (rows, variables) as the file has them, less a table's columns ``drop``."""
    address = locate(location)
    if not drop:
        values = read_array(address, ["series"], layout)[:]
    elif kind_of(address) in TABLES:
        from specklekit.io.tables.reader import read_table  # pandas is slow to import

        table = read_table(address, layout, drop)
        left_out = [table.place_of(name, "--drop", by_number=True) for name in drop]
        values = table.numbers([place for place in table.columns if place not in left_out])
    else:
        raise ValueError(f"--drop leaves out the columns of a table, and {address} is not one")
    checked = as_table(values, f"series in {address}")
    return checked[:, 0] if values.ndim == 1 else checked


def read_driven(location: Location, target: str, layout: Layout, drop: Collection[str]) -> tuple[Array, Array]:
    """The series and its ``target``, which names a column, an array or a file."""
    data = read_training(location, target, layout, drop, task="regression")
    return as_table(np.asarray(data.values[:]), f"series in {locate(location)}"), data.targets
