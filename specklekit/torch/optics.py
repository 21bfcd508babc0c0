"""A bench's mean frames as plain tensor operations, from a simulator's own fields or from a measured matrix."""

import contextlib
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from calibration.matrix import MatrixReport, measure_matrix
from optics.bench import Bench
from optics.capability import offered
from optics.description import Modulation
from optics.layers.ideal import Unbounded
from optics.media.medium import as_fields
from optics.rows import Array
from optics.simulator.linear import Differentiable, LinearOptics


class MatrixOptics(torch.nn.Module):
    """Counts above black = the sum over the modes of |f ``matrix`` + ``static``|², plus ``background``.

    The field f is a pattern's amplitudes, or the phasors of its phases. ``matrix`` is complex, of
    (segments, modes, pixels), ``static`` is (modes, pixels), and ``background`` (pixels,).
    """

    weights: Tensor
    offset: Tensor
    background: Tensor

    def __init__(self, matrix: Array, static: Array, background: Array, modulation: Modulation) -> None:
        super().__init__()
        self._is_phase = modulation == "phase"
        if self._is_phase:  # the cosines meet the matrix, and the sines i times it
            matrix = np.concatenate([matrix, 1j * matrix])
        # Real and imaginary parts side by side: a real product is twice as quick, and every device has it.
        buffers = {
            "weights": np.concatenate([matrix.real, matrix.imag], axis=1).reshape(len(matrix), -1),
            "offset": np.concatenate([static.real, static.imag]).ravel(),
            "background": background,
        }
        for name, values in buffers.items():
            self.register_buffer(
                name, torch.tensor(np.ascontiguousarray(values), dtype=torch.float32), persistent=False
            )

    @classmethod
    def simulated(cls, optics: LinearOptics, bench: Bench, exposure_s: float | None) -> Self:
        """The field is linear in the drive, so that of darkness and of each segment alone tell it all."""
        segments = math.prod(bench.input_shape)
        amplitude = np.sqrt(optics.counts_per_intensity(exposure_s))
        drives = np.eye(segments + 1, segments, -1, np.complex64 if bench.modulation == "phase" else np.float32)
        fields = optics.field(drives, bench.now_s()) * amplitude
        return cls(fields[1:] - fields[0], fields[0], np.zeros(len(amplitude)), bench.modulation)

    @classmethod
    def measured(cls, report: MatrixReport, bench: Bench, exposure_s: float | None) -> Self:
        """The report's counts, scaled to this exposure."""
        if not report.passed:
            raise ValueError(f"the matrix failed its check, so its gradients would be wrong: {report.causes[0]}")
        measured_on = (tuple(report.input_shape), tuple(report.frame_shape), report.modulation)
        present = (tuple(bench.input_shape), tuple(bench.frame_shape), bench.modulation)
        if measured_on != present:
            raise ValueError(f"the matrix is of a bench with {measured_on}, and this one has {present}")
        present_s = bench.describe(exposure_s).exposure_s
        gain = present_s / report.exposure_s if present_s and report.exposure_s else 1.0
        matrix = math.sqrt(gain) * report.matrix.T[:, None, :]
        static = math.sqrt(gain) * report.reference[None, :]
        return cls(matrix, static, gain * report.background, bench.modulation)

    @classmethod
    def of(cls, bench: Bench, exposure_s: float | None) -> Self:
        """An ideal medium's or a simulator's own, or else measured now."""
        if ideal := offered(bench.backend, Unbounded):
            matrix = as_fields(ideal.fields(np.eye(math.prod(bench.input_shape), dtype=np.float32)))
            return cls(matrix[:, None], np.zeros_like(matrix[:1]), np.zeros(matrix.shape[1]), bench.modulation)
        if simulator := offered(bench.backend, Differentiable):
            return cls.simulated(simulator.linear_optics(), bench, bench.describe(exposure_s).exposure_s)
        return cls.measured(measure_matrix(bench), bench, exposure_s)

    def keep_pixels(self, chosen: Array) -> None:
        """Drop all others, which then cost nothing."""
        pixels = len(self.background)
        index = torch.as_tensor(chosen)
        self.weights = self.weights.view(len(self.weights), -1, pixels)[..., index].flatten(1)
        self.offset = self.offset.view(-1, pixels)[..., index].flatten()
        self.background = self.background[index]

    def join_segments(self, groups: Array) -> None:
        """From now on a pattern has one value for each group. ``groups`` numbers the group of each segment."""
        by_segment = self.weights.view(-1, len(groups), len(self.offset))
        by_group = by_segment.new_zeros(len(by_segment), int(groups.max()) + 1, by_segment.shape[2])
        self.weights = by_group.index_add_(1, torch.as_tensor(groups), by_segment).flatten(0, 1)

    def mean_full_light(self) -> float:
        """The mean counts that the SLM gives with every segment lit, at random phases."""
        power = float(self.weights.square().sum()) / len(self.background)
        return power / 2 if self._is_phase else power

    def forward(self, patterns: Tensor) -> Tensor:
        """(n, pixels) from (n, segments), on the patterns' device and in their precision."""
        drive = torch.cat([patterns.cos(), patterns.sin()], dim=1) if self._is_phase else patterns
        with _full_precision(drive.device.type):
            parts = torch.addmm(self.offset.to(drive), drive, self.weights.to(drive))
        pixels = len(self.background)
        intensity = (parts * parts).view(len(parts), len(self.offset) // pixels, pixels).sum(dim=1)
        return intensity + self.background.to(drive)


def _full_precision(device: str) -> contextlib.AbstractContextManager[object]:
    """Mixed precision would put pixels 6 % of the mean off, in bfloat16."""
    has_mixed_precision = torch.amp.is_autocast_available(device)
    return torch.autocast(device, enabled=False) if has_mixed_precision else contextlib.nullcontext()
