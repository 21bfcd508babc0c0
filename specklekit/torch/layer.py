"""The layer: a backend's frames forwards, and the gradient of its optics backwards."""

import functools
import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from calibration.matrix import MatrixReport, measure_matrix
from optics.backend import Backend
from optics.bench import Bench
from optics.capability import offered
from optics.exposure import exposure_for
from optics.patterns import random_patterns
from optics.rows import Array
from optics.simulator.linear import Differentiable, LinearOptics
from specklekit.torch.optics import MatrixOptics

_log = logging.getLogger(__name__)

_MOST_TENSOR_ENTRIES = 2**26  # of an ideal medium that is held as a tensor: half a gigabyte for each mode
_SAME_FRAMES = 1e-3  # of the mean. Rounding stays under it, and 256 levels or a trace of any flaw do not
_MOSTLY_LIT = 0.9  # an encoder may learn to light nearly all of the SLM
_CLIPPED_SHARE = 0.01


class OpticalLayer(torch.nn.Module):
    """A bench as a layer with no parameters, through which the layers in front of it can be trained.

    It takes patterns of (..., rows, columns) and gives the backend's own frames, noise, black level and all, as floats
    of (..., *frame_shape). Flat patterns, (..., segments), give flat frames, (..., pixels). Amplitudes must lie from
    0 to 1, and phases are radians. A binary SLM lights what is above one half, and the gradient passes as if it
    showed the amplitudes. A pixel that clips has no gradient.

    A simulator with an ideal camera and no flaws runs as plain tensor operations, on the patterns' device. Any
    other bench is shown the patterns through the CPU. The frames are float32, also under mixed precision, or float64
    if the patterns are.

    Parameters
    ----------
    backend
        An open backend: a simulator or a rig.
    matrix
        A result of `measure_matrix`, for the backward pass. None takes a simulator's own adjoint, and measures any
        other bench now.
    exposure_s
        In seconds. None is the backend's own, or else one at which a nearly full SLM does not clip.

    Examples
    --------
    >>> import torch
    >>> import specklekit as sk
    >>> from specklekit.torch import OpticalLayer
    >>> bench = sk.open_backend({"slm": {"shape": [4, 4], "modulation": "phase"}, "camera": {"shape": [8, 8]}})
    >>> phases = torch.zeros(5, 16, requires_grad=True)
    >>> frames = OpticalLayer(bench)(phases)
    >>> frames.sum().backward()
    >>> tuple(frames.shape), tuple(phases.grad.shape)
    ((5, 64), (5, 16))
    """

    def __init__(self, backend: Backend, matrix: MatrixReport | None = None, exposure_s: float | None = None) -> None:
        super().__init__()
        self._bench = bench = Bench.of(backend)
        if bench.recording is not None:
            raise ValueError("a recording cannot show the patterns that training makes: give a set-up or a twin")
        self.exposure_s = exposure_s or exposure_for(bench, random_patterns(bench, 64, lit=_MOSTLY_LIT))
        self._saturation = bench.describe(self.exposure_s).saturation or math.inf
        self._has_warned = False

        simulator = offered(bench.backend, Differentiable)
        self._adjoint: LinearOptics | None = None
        self._tensors: MatrixOptics | None = None
        self._is_ideal = False
        if matrix is not None or simulator is None:
            self._tensors = MatrixOptics.measured(matrix or measure_matrix(bench), bench, self.exposure_s)
        else:
            self._adjoint = simulator.linear_optics()
            self._tensors = _as_tensors_if_ideal(self._adjoint, bench)
            self._is_ideal = self._tensors is not None

    def forward(self, patterns: Tensor) -> Tensor:
        """The frames of these patterns."""
        batch_shape, frame_shape = self._shapes(patterns)
        x = patterns.reshape(-1, math.prod(self._bench.input_shape))
        x = x.to(torch.promote_types(x.dtype, torch.float32))  # half precision cannot hold a 16-bit camera's counts
        if self._bench.modulation == "binary":
            x = _with_gradient_of(x, (x > 0.5).to(x.dtype))
        frames = self._tensors(x) if self._tensors and self._is_ideal else self._exposed(x)
        return frames.reshape(*batch_shape, *frame_shape)

    def _shapes(self, patterns: Tensor) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """That of the batch, and that of one frame."""
        rows, columns = self._bench.input_shape
        if patterns.ndim > 2 and patterns.shape[-2:] == (rows, columns):
            return patterns.shape[:-2], self._bench.frame_shape
        if patterns.shape[-1:] == (rows * columns,):
            return patterns.shape[:-1], (math.prod(self._bench.frame_shape),)
        shape = tuple(patterns.shape)
        raise ValueError(
            f"patterns have shape {shape}, but the SLM needs (n, {rows}, {columns}) or (n, {rows * columns})"
        )

    def _exposed(self, x: Tensor) -> Tensor:
        shown = x.detach().float().cpu().numpy().reshape(-1, *self._bench.input_shape)
        time_s = self._bench.now_s()
        counts = self._bench.acquire(shown, self.exposure_s).astype(np.float32)
        frames = torch.from_numpy(counts).flatten(1).to(x)
        clipped = frames >= self._saturation
        self._warn_of(clipped)
        if not (torch.is_grad_enabled() and x.requires_grad):
            return frames
        if self._adjoint is not None:
            gradient = functools.partial(
                self._adjoint.gradient, shown.copy(), exposure_s=self.exposure_s, time_s=time_s
            )
            differentiable = _ThroughAdjoint.apply(x, frames, gradient)
        else:
            assert self._tensors is not None
            differentiable = _with_gradient_of(self._tensors(x), frames)
        return torch.where(clipped, frames, differentiable)

    def _warn_of(self, clipped: Tensor) -> None:
        if not self._has_warned and (share := float(clipped.float().mean())) > _CLIPPED_SHARE:
            _log.warning("%.0f %% of the pixels clip, and have no gradient: shorten the layer's exposure", 100 * share)
            self._has_warned = True

    def get_extra_state(self) -> dict[str, float | None]:
        """The exposure goes into ``state_dict``, since the later layers were trained on its counts."""
        return {"exposure_s": self.exposure_s}

    def set_extra_state(self, state: dict[str, float | None]) -> None:
        self.exposure_s = state["exposure_s"]

    def __deepcopy__(self, memo: dict[int, object]) -> OpticalLayer:
        """Copies of a network share the layer: a copy would repeat a simulator's noise, or open a port twice."""
        return self


def _with_gradient_of(model: Tensor, values: Tensor) -> Tensor:
    """Exactly ``values``, which pass their gradient on to ``model``."""
    return values + (model - model.detach())


class _ThroughAdjoint(torch.autograd.Function):
    """Hands the frames on, and asks a NumPy function for their gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor, frames: Tensor, gradient: Callable[[Array], Array]) -> Tensor:
        context.gradient = gradient
        return frames.clone()

    @staticmethod
    def backward(context: Any, *weights: Tensor) -> tuple[Tensor, None, None]:
        by_patterns = context.gradient(weights[0].detach().float().cpu().numpy())
        return torch.from_numpy(by_patterns).flatten(1).to(weights[0]), None, None


def _as_tensors_if_ideal(optics: LinearOptics, bench: Bench) -> MatrixOptics | None:
    """Whether the fields alone give the frames is tried out, so that no list of flaws has to be kept here."""
    about = bench.describe()
    has_grey_levels = about.levels is not None and about.modulation != "binary"
    if about.bit_depth or has_grey_levels or not about.still or about.segments * about.pixels > _MOST_TENSOR_ENTRIES:
        return None
    tensors = MatrixOptics.simulated(optics, bench, None)
    patterns = random_patterns(bench, 4).astype(np.float32)
    frames = bench.expose(patterns).reshape(len(patterns), -1)
    error = np.abs(tensors(torch.from_numpy(patterns).flatten(1)).numpy() - frames).max()
    return tensors if error <= _SAME_FRAMES * frames.mean() else None
