"""Intensity layers, each of which shows the last one's frame as its pattern."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from optics.backend import Backend
from optics.bench import Bench
from optics.capability import offered
from optics.description import Modulation
from optics.exposure import exposure_for
from optics.kernels.integers import usual_precision
from optics.layers.encoding import Encoding, Scaled, ValueCode
from optics.layers.ideal import IdealMedium, Unbounded
from optics.media.medium import MAX_MATRIX_ENTRIES
from optics.rows import Array, Rows, as_rows, block_rows, blocks, spread

MAX_DEPTH = 64
_FIT_ROWS = 256  # frames from which the next layer's encoding is learnt


class _Modulating(Protocol):
    """An encoding that says what kind of SLM it is for. Any other gives amplitudes."""

    modulation: Modulation


@dataclass(frozen=True)
class Layer:
    """One pass through the optics. Calling it turns rows of data into (n, pixels) float32 counts above black.

    Parameters
    ----------
    encoding
        A function from (n, ...) data to (n, *input_shape) patterns, such as a `WindowCode` or a `ValueCode`.
    backend
        What shows the patterns.
    exposure_s
        The exposure in seconds. None leaves the backend's own.
    root
        Give the square root of the intensity.
    """

    encoding: Encoding
    backend: Backend
    exposure_s: float | None = None
    root: bool = False

    @functools.cached_property
    def bench(self) -> Bench:
        return Bench.of(self.backend)

    @functools.cached_property
    def _unbounded(self) -> Unbounded | None:
        return offered(self.backend, Unbounded)

    def __call__(self, data: Array) -> Array:
        patterns = self.encoding(data)
        light = self._unbounded.exact_intensity(patterns) if self._unbounded else self._measured_light(patterns)
        return np.asarray(np.sqrt(light, out=light)) if self.root else light

    def _measured_light(self, patterns: Array) -> Array:
        frames = self.bench.acquire(patterns, self.exposure_s)
        light: Array = np.subtract(frames, self.bench.black_level, dtype=np.float32)
        if self.root:  # read noise reaches below black
            np.maximum(light, 0, out=light)
        return light.reshape(len(frames), math.prod(self.bench.frame_shape))


@dataclass(frozen=True)
class Stack:
    """Layers applied in turn. Make one with `Stack.ideal` or `Stack.on`.

    Parameters
    ----------
    layers
        Each `Layer` encodes what the one before it gave.
    features
        How many evenly spaced pixels of the last layer are the features. None is all of them.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> windows = np.random.default_rng(0).integers(27, size=(100, 2))
    >>> stack = sk.Stack.ideal(sk.WindowCode(2, 27, (1, 54), "binary"), windows, features=64, depth=2)
    >>> stack.transform(windows).shape
    (100, 64)
    """

    layers: Sequence[Layer]
    features: int | None = None

    def __post_init__(self) -> None:
        _check_features(self.features, self.layers[-1].backend)

    @classmethod
    def ideal(
        cls,
        encoding: Encoding,
        data: Rows,
        features: int,
        depth: int = 1,
        seed: int = 0,
        root: bool = False,
        reference: float = 0.0,
    ) -> Self:
        """Independent ideal media. Between layers the intensity is scaled to unit mean power, and not centred.

        Parameters
        ----------
        encoding
            Turns rows of ``data`` into the first layer's patterns.
        data
            Training rows, of which a sample fixes the scales.
        features, depth
            The pixels of each layer, and the number of layers.
        seed
            Draws the media.
        root
            Each layer gives the square root of its intensity.
        reference
            The amplitude of a plane wave that joins the light of the first layer.
        """
        sample = _sample(data, depth)
        _check_memory(depth, features)
        layers: list[Layer] = []
        for number in range(depth):
            if layers:
                sample = layers[-1](sample)
                power = float(np.square(sample, dtype=float).sum(axis=1).mean())
                encoding = Scaled(1 / math.sqrt(power) if power else 1.0)
            inputs = math.prod(encoding(sample[:1]).shape[1:])
            stated = offered(encoding, _Modulating)
            modulation = stated.modulation if stated else "amplitude"
            # All layers alike: once woken, BLAS's threads spin, and slow the integer layers that follow.
            precision = usual_precision(inputs if depth == 1 else features)
            medium = IdealMedium(inputs, features, seed, number, modulation, precision, 0.0 if layers else reference)
            layers.append(Layer(encoding, medium, root=root))
        return cls(layers)

    @classmethod
    def on(
        cls,
        backend: Backend,
        encoding: Encoding,
        data: Rows,
        features: int | None = None,
        depth: int = 1,
        root: bool = False,
        exposure_s: float | None = None,
    ) -> Self:
        """Every layer through one backend, with encodings and exposures frozen on a sample of ``data``.

        Parameters
        ----------
        backend
            An open backend.
        encoding, data, depth, root
            As in `Stack.ideal`.
        features
            Evenly spaced pixels of the camera. None is all of them.
        exposure_s
            For the first layer, in seconds. None is the backend's own, or else one that suits the sample. Later
            layers light other segments, and always find their own.
        """
        sample = _sample(data, depth)
        _check_features(features, backend)  # before any frame is taken
        layers = [Layer(encoding, backend, exposure_s or exposure_for(backend, encoding(sample)), root)]
        while len(layers) < depth:
            sample = layers[-1](sample)
            encoding = ValueCode.fit(sample, backend, subsample=True)
            layers.append(Layer(encoding, backend, exposure_for(backend, encoding(sample), afresh=True), root))
        return cls(layers, features)

    @property
    def width(self) -> int:
        """The number of features."""
        return self.features or math.prod(self.layers[-1].backend.frame_shape)

    def transform(self, data: Rows) -> Array:
        """(n, width) float32 features, each row freshly exposed."""
        data = as_rows(data)
        backends = [layer.backend for layer in self.layers]
        sizes = [math.prod(shape) for each in backends for shape in (each.input_shape, each.frame_shape)]
        at_once = block_rows(*sizes)
        if 0 < data.shape[0] <= at_once:  # which spares a copy
            return self._chosen_pixels(self._through_layers(data[:]))
        features = np.empty((data.shape[0], self.width), np.float32)
        for rows in blocks(len(features), at_once):
            features[rows] = self._chosen_pixels(self._through_layers(data[rows]))
        return features

    def _through_layers(self, values: Array) -> Array:
        for layer in self.layers:
            values = layer(values)
        return values

    def _chosen_pixels(self, light: Array) -> Array:
        pixels = light.shape[1]
        return light if self.width == pixels else light[:, np.arange(self.width) * pixels // self.width]


def _sample(data: Rows, depth: int) -> Array:
    data = as_rows(data)
    if not 1 <= depth <= MAX_DEPTH:
        raise ValueError(f"depth must be from 1 to {MAX_DEPTH}, not {depth}")
    if not data.shape[0]:
        raise ValueError("a stack needs at least one row of data to be fitted on")
    return spread(data, _FIT_ROWS)


def _check_features(features: int | None, backend: Backend) -> None:
    pixels = math.prod(backend.frame_shape)
    if features is not None and not 1 <= features <= pixels:
        raise ValueError(f"{features} features were asked for, but the camera has {pixels} pixels")


def _check_memory(depth: int, features: int) -> None:
    entries = (depth - 1) * features**2
    if entries > MAX_MATRIX_ENTRIES:
        raise ValueError(
            f"{depth} layers of {features:,} features need {entries * 8e-9:,.1f} GB, and the limit is 4.3 GB: "
            "use fewer of either"
        )
