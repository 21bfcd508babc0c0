"""Intensity layers, each of which shows the last one's frame as its pattern."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optics.backend import Backend, Description, Modulation, checked_frames
from optics.encoding import Encoding, Scaled, ValueCode
from optics.exposure import exposed, exposure_for
from optics.medium import gaussian_planes
from optics.product import snap, squared_product
from optics.rows import Array, Rows, as_rows, block_rows, blocks, spread

MAX_DEPTH = 64
_FIT_ROWS = 256  # frames from which the next layer's encoding is learnt


class IdealMedium:
    """|Mx|² for any real x, as a backend: the mathematical layer, with no SLM or camera to limit it."""

    modulation: Modulation = "amplitude"
    bit_depth: int | None = None
    black_level = 0.0

    def __init__(self, inputs: int, pixels: int, seed: int = 0, layer: int = 0) -> None:
        if pixels < 1 or seed < 0:
            raise ValueError(f"a layer needs a feature or more and a seed of 0 or more, not {pixels} and {seed}")
        self.input_shape, self.frame_shape, self.seed = (1, inputs), (1, pixels), seed
        self._planes = gaussian_planes(inputs, pixels, (seed, 0, layer))
        self._offset = np.zeros((2, pixels), np.float32)
        snap(self._planes, self._offset)

    def describe(self) -> Description:
        return Description.of(self, setup={"seed": self.seed, "optics": "ideal"})

    def acquire(self, patterns: Array) -> Array:
        x = np.ascontiguousarray(patterns, np.float32).reshape(len(patterns), len(self._planes))
        out = np.empty((len(x), self.frame_shape[1]), np.float32)
        squared_product(x, self._planes, self._offset, out)
        return out[:, None, :]


class Layer(NamedTuple):
    """An encoding, the backend that shows it, and the exposure to hold (None leaves the backend's own)."""

    encoding: Encoding
    backend: Backend
    exposure_s: float | None = None

    def __call__(self, data: Array) -> Array:
        """(n, pixels) float32 intensities above the black level."""
        with exposed(self.backend, self.exposure_s):
            frames = self.backend.acquire(self.encoding(data))
        if not isinstance(self.backend, IdealMedium):
            frames = checked_frames(frames, len(data), self.backend)
        elif not np.isfinite(frames.max(initial=0)):
            raise ValueError("the intensities overflow: each layer squares them, so scale the data or use fewer layers")
        light = frames.reshape(len(data), math.prod(self.backend.frame_shape)).astype(np.float32, copy=False)
        return light - np.float32(self.backend.black_level) if self.backend.black_level else light


@dataclass(frozen=True)
class Stack:
    """Layers applied in turn. The features are ``features`` evenly spaced pixels of the last, or all of them."""

    layers: Sequence[Layer]
    features: int | None = None

    def __post_init__(self) -> None:
        if self.features is not None and not 1 <= self.features <= self._pixels:
            raise ValueError(f"{self.features} features were asked for, but the camera has {self._pixels} pixels")

    @classmethod
    def ideal(cls, encoding: Encoding, data: Rows, features: int, depth: int = 1, seed: int = 0) -> Self:
        """Independent ideal media. Between layers the intensity is scaled to unit mean power, not centred."""
        sample, layers = _sample(data, depth), list[Layer]()
        for level in range(depth):
            if layers:
                sample = layers[-1](sample)
                power = float(np.square(sample, dtype=float).sum(axis=1).mean())
                encoding = Scaled(1 / math.sqrt(power) if power else 1.0)
            inputs = math.prod(encoding(sample[:1]).shape[1:])
            layers.append(Layer(encoding, IdealMedium(inputs, features, seed, level)))
        return cls(layers)

    @classmethod
    def on(cls, backend: Backend, encoding: Encoding, data: Rows, features: int | None = None, depth: int = 1) -> Self:
        """Every layer through one backend, with encodings and exposures frozen on a sample of ``data``.

        The backend's own exposure holds for the first layer. Later ones light other segments, and find theirs.
        """
        sample, layers = _sample(data, depth), list[Layer]()
        cls([Layer(encoding, backend)], features)  # refuses too many features before any frame is taken
        for _ in range(depth):
            if layers:
                sample = layers[-1](sample)
                encoding = ValueCode.fit(sample, backend, subsample=True)
            layers.append(Layer(encoding, backend, exposure_for(backend, encoding(sample), afresh=bool(layers))))
        return cls(layers, features)

    @property
    def _pixels(self) -> int:
        return math.prod(self.layers[-1].backend.frame_shape)

    @property
    def width(self) -> int:
        return self.features or self._pixels

    def transform(self, data: Rows, out: Array | None = None, progress: Callable[[int], None] | None = None) -> Array:
        """(n, width) float32 features, each row freshly exposed. ``progress`` gets the rows of each block."""
        data = as_rows(data)
        out = np.empty((data.shape[0], self.width), np.float32) if out is None else out
        shapes = [shape for layer in self.layers for shape in (layer.backend.input_shape, layer.backend.frame_shape)]
        for rows in blocks(len(out), block_rows(*map(math.prod, shapes))):
            values = data[rows]
            for layer in self.layers:
                values = layer(values)
            whole = self.width == self._pixels
            out[rows] = values if whole else values[:, np.arange(self.width) * self._pixels // self.width]
            if progress:
                progress(len(values))
        return out


def _sample(data: Rows, depth: int) -> Array:
    data = as_rows(data)
    if not 1 <= depth <= MAX_DEPTH:
        raise ValueError(f"depth must be from 1 to {MAX_DEPTH}, not {depth}")
    if not data.shape[0]:
        raise ValueError("a stack needs at least one row of data to be fitted on")
    return spread(data, _FIT_ROWS)
