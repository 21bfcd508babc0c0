"""Intensity layers, each of which shows the last one's frame as its pattern."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from optics.backend import Backend
from optics.description import Description, Modulation
from optics.exposure import exposure_for
from optics.kernels.product import snap, squared_product
from optics.layers.encoding import Encoding, Scaled, ValueCode, WindowCode
from optics.layers.pairs import PairTable
from optics.media.medium import MAX_MATRIX_ENTRIES, as_fields, gaussian_planes
from optics.media.transmission import fingerprint
from optics.patterns import phasors
from optics.rows import Array, Rows, as_rows, block_rows, blocks, spread
from optics.transitional import exposed
from optics.validation import checked_frames

MAX_DEPTH = 64
_FIT_ROWS = 256  # frames from which the next layer's encoding is learnt


class IdealMedium:
    """|Mx|² for any real x, as a backend: the mathematical layer, with no SLM or camera to limit it."""

    bit_depth: int | None = None
    black_level = 0.0

    def __init__(
        self, inputs: int, pixels: int, seed: int = 0, layer: int = 0, modulation: Modulation = "amplitude"
    ) -> None:
        if pixels < 1 or seed < 0:
            raise ValueError(f"a layer needs a feature or more and a seed of 0 or more, not {pixels} and {seed}")
        self.input_shape, self.frame_shape, self.seed = (1, inputs), (1, pixels), seed
        self.modulation, planes = modulation, gaussian_planes(inputs, pixels, (seed, 0, layer))
        snap(planes, np.zeros((2, pixels), np.float32))
        self._planes = as_fields(planes) if modulation == "phase" else planes
        self._offset = np.zeros_like(self._planes[0])

    def describe(self) -> Description:
        return dataclasses.replace(
            Description.of(self),
            still=True,
            medium=fingerprint(self._planes[0], self._planes[-1]),
            setup={"seed": self.seed, "optics": "ideal"},
        )

    def acquire(self, patterns: Array) -> Array:
        x = np.ascontiguousarray(patterns, np.float32).reshape(len(patterns), self.input_shape[1])
        x = phasors(x) if self.modulation == "phase" else x
        out = np.empty((len(x), self.frame_shape[1]), np.float32)
        squared_product(x, self._planes, self._offset, out)
        return out[:, None, :]

    def fields(self, patterns: Array) -> Array:
        """Mx before it is squared, as (n, 2, pixels): real parts, then imaginary."""
        inputs = len(self._planes)
        return np.asarray(patterns.reshape(-1, inputs) @ self._planes.reshape(inputs, -1)).reshape(len(patterns), 2, -1)


class Layer(NamedTuple):
    """An encoding, the backend that shows it, and the exposure to hold (None leaves the backend's own).

    With ``root`` the layer gives the square root of the intensity.
    """

    encoding: Encoding
    backend: Backend
    exposure_s: float | None = None
    root: bool = False

    def __call__(self, data: Array) -> Array:
        """(n, pixels) float32 intensities above the black level."""
        with exposed(self.backend, self.exposure_s):
            frames = self.backend.acquire(self.encoding(data))
        if not isinstance(self.backend, IdealMedium):
            frames = checked_frames(frames, len(data), self.backend)
            frames = np.subtract(frames, self.backend.black_level, dtype=np.float32)
            frames = np.maximum(frames, 0, out=frames) if self.root else frames
        elif not np.isfinite(frames.max(initial=0)):
            raise ValueError("the intensities overflow: each layer squares them, so scale the data or use fewer layers")
        light = frames.reshape(len(data), math.prod(self.backend.frame_shape))
        return np.asarray(np.sqrt(light, out=light)) if self.root else light


@dataclass(frozen=True)
class Stack:
    """Layers applied in turn. The features are ``features`` evenly spaced pixels of the last, or all of them."""

    layers: Sequence[Layer]
    features: int | None = None
    shortcut: PairTable | None = None
    """Gives what the first two layers give, sooner."""

    def __post_init__(self) -> None:
        if self.features is not None and not 1 <= self.features <= self._pixels:
            raise ValueError(f"{self.features} features were asked for, but the camera has {self._pixels} pixels")

    @classmethod
    def ideal(
        cls, encoding: Encoding, data: Rows, features: int, depth: int = 1, seed: int = 0, root: bool = False
    ) -> Self:
        """Independent ideal media. Between layers the intensity is scaled to unit mean power, not centred."""
        sample, layers = _sample(data, depth), list[Layer]()
        if (entries := (depth - 1) * features**2) > MAX_MATRIX_ENTRIES:
            raise ValueError(
                f"{depth} layers of {features:,} features need {entries * 8e-9:,.1f} GB, and the limit is 4.3 GB: "
                "use fewer of either"
            )
        for level in range(depth):
            if layers:
                sample = layers[-1](sample)
                power = float(np.square(sample, dtype=float).sum(axis=1).mean())
                encoding = Scaled(1 / math.sqrt(power) if power else 1.0)
            inputs = math.prod(encoding(sample[:1]).shape[1:])
            modulation: Modulation = getattr(encoding, "modulation", "amplitude")
            layers.append(Layer(encoding, IdealMedium(inputs, features, seed, level, modulation), root=root))
        if depth == 1 or root or not PairTable.repays(encoding := layers[0].encoding, as_rows(data).shape[0], features):
            return cls(layers)
        second = layers[1].backend
        assert isinstance(encoding, WindowCode) and isinstance(second, IdealMedium)
        return cls(
            layers, None, PairTable(encoding, layers[0].__call__, lambda z: second.fields(layers[1].encoding(z)))
        )

    @classmethod
    def on(
        cls,
        backend: Backend,
        encoding: Encoding,
        data: Rows,
        features: int | None = None,
        depth: int = 1,
        root: bool = False,
    ) -> Self:
        """Every layer through one backend, with encodings and exposures frozen on a sample of ``data``.

        The backend's own exposure holds for the first layer. Later ones light other segments, and find theirs.
        """
        sample, layers = _sample(data, depth), list[Layer]()
        cls([Layer(encoding, backend)], features)  # refuses too many features before any frame is taken
        for _ in range(depth):
            if layers:
                sample = layers[-1](sample)
                encoding = ValueCode.fit(sample, backend, subsample=True)
            layers.append(Layer(encoding, backend, exposure_for(backend, encoding(sample), afresh=bool(layers)), root))
        return cls(layers, features)

    @property
    def _pixels(self) -> int:
        return math.prod(self.layers[-1].backend.frame_shape)

    @property
    def width(self) -> int:
        return self.features or self._pixels

    def transform(self, data: Rows) -> Array:
        """(n, width) float32 features, each row freshly exposed."""
        data = as_rows(data)
        out = np.empty((data.shape[0], self.width), np.float32)
        shapes = [shape for layer in self.layers for shape in (layer.backend.input_shape, layer.backend.frame_shape)]
        for rows in blocks(len(out), block_rows(*map(math.prod, shapes))):
            values = data[rows]
            values = self.shortcut(values) if self.shortcut else values
            for layer in self.layers[2 if self.shortcut else 0 :]:
                values = layer(values)
            if self.width < self._pixels:
                values = values[:, np.arange(self.width) * self._pixels // self.width]
            if len(values) == len(out):
                return values
            out[rows] = values
        return out


def _sample(data: Rows, depth: int) -> Array:
    data = as_rows(data)
    if not 1 <= depth <= MAX_DEPTH:
        raise ValueError(f"depth must be from 1 to {MAX_DEPTH}, not {depth}")
    if not data.shape[0]:
        raise ValueError("a stack needs at least one row of data to be fitted on")
    return spread(data, _FIT_ROWS)
