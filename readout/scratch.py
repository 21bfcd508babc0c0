"""Room for features that may not fit in memory."""

import shutil
import tempfile

import numpy as np

from readout.samples import Array

_MEMORY_BYTES = 3e9  # leaves room for a Gram matrix on a machine of 8 GB


def scratch_array(rows: int, width: int) -> Array:
    """Room for float32 features: in memory, or past 3 GB in a temporary file."""
    size = 4 * rows * width
    if size <= _MEMORY_BYTES:
        return np.empty((rows, width), np.float32)
    if size > shutil.disk_usage(tempfile.gettempdir()).free:
        raise ValueError(f"the training features need {size / 1e9:,.0f} GB of temporary disk space, which is not free")
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=(rows, width))
