"""Scattered light as a PyTorch layer. It needs the extra ``torch``, and `import specklekit` never loads it."""

from devices.drivers.extras import import_extra

import_extra("torch", "torch")

from specklekit.torch.layer import OpticalLayer  # noqa: E402
from specklekit.torch.text import train_text  # noqa: E402

__all__ = ["OpticalLayer", "train_text"]
