"""A bench with the flaws of real ones, in plain NumPy. It shares no code with specklekit's simulator.

`FlawedBench(...)` is a backend with only the five attributes and ``acquire``. `AdjustableBench(...)` also has an
exposure that can be set. `rig_setup(bench)` gives the same optics as an SLM driver and a camera driver, for
``sk.open_backend``. `Flaws` lists the keywords; ``bench.flaws`` may be changed between frames.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np


@dataclass
class Flaws:
    # The healthy bench
    input_shape: tuple = (6, 9)
    frame_shape: tuple = (32, 64)
    modulation: str = "binary"
    seed: int = 0
    bits: int = 12
    full_well_e: float = 16000.0
    read_noise_e: float = 5.0
    black: float = 20.0
    segment_e: float | None = None  # mean electrons a pixel from one segment in 1 ms. By default it suits the gate
    frame_s: float = 1e-3  # from one frame to the next
    # The SLM
    contrast: float = np.inf
    stroke: float = 1.0  # turns that it makes when asked for one
    beam: float = np.inf  # 1/e² radius over the half-width
    zero_order: float = 0.0  # unmodulated light, as a share of that of all segments
    vibration_rad: float = 0.0  # of the zero order's phase
    slow_panel: float = 0.0  # share of the previous field that is still up
    frozen_panel: bool = False
    # The light and the medium
    coherence: float = 1.0
    modes: int = 1
    grain_px: float = 0.0
    halo: float = np.inf  # 1/e² radius over the camera's half-width
    decorrelation_s: float = np.inf
    flicker: float = 0.0
    fade_s: float = np.inf
    # The camera
    gamma: float = 1.0
    ceiling: float | None = None
    ceiling_spread: float = 0.0  # between pixels, relative
    stated_bits: int | None = None
    stated_black: float | None = None
    offset_pattern: float = 0.0  # rms counts
    bands: float = 0.0  # depth of rolling bands
    ghost: float = 0.0  # share of the previous frame's charge that stays
    lag: int = 0  # whole frames
    auto_exposure: float = 0.0  # how far, from 0 to 1, each frame moves towards a fixed mean level
    auto_exposure_late: bool = False  # it goes by the frame before
    exposure_ignored: bool = False
    exposure_delay: int = 0
    shortest_exposure_s: float = 1e-6
    hot_pixels: int = 0
    blinking_pixels: int = 0
    blink_rate: float = 0.3
    stamp_pixels: int = 0
    black_frames: tuple = ()  # their numbers, counting from the bench's first frame
    repeated_frames: tuple = ()
    torn_frames: tuple = ()


class FlawedBench:
    def __init__(self, **flaws):
        self.flaws = flaws = Flaws(**flaws)
        self.input_shape = flaws.input_shape
        self.frame_shape = flaws.frame_shape
        self.modulation = flaws.modulation
        self.bit_depth = flaws.stated_bits or flaws.bits
        self.black_level = flaws.black if flaws.stated_black is None else flaws.stated_black
        self.gain_counts_per_e = (2**flaws.bits - 1) / flaws.full_well_e
        self.frames_taken = 0

        self._random = np.random.default_rng([flaws.seed, 77])
        self._segments = int(np.prod(flaws.input_shape))
        self.matrix = self._speckle(self._segments + 1)  # (segments and the zero order, modes, pixels)
        pixels = int(np.prod(flaws.frame_shape))
        odd = self._random.permutation(pixels)
        self.hot = odd[: flaws.hot_pixels]
        self.blinking = odd[flaws.hot_pixels :][: flaws.blinking_pixels]
        self._offsets, self._wells = self._random.standard_normal((2, pixels))
        self._asked_s = 1e-3
        self._exposures = deque([1e-3] * flaws.exposure_delay)
        self._late = deque([np.full(pixels, round(flaws.black))] * flaws.lag)
        self._field = np.zeros(self._segments)
        self._charge = np.zeros(pixels)
        self._counts = np.zeros(pixels)
        self._auto_gain = 1.0

    def acquire(self, patterns):
        frames = np.empty((len(patterns), *self.frame_shape), np.uint16)
        for frame, pattern in zip(frames, np.asarray(patterns, float), strict=True):
            counts = self._read(self._electrons(self._intensity(pattern.ravel())))
            self._late.append(counts)
            frame[:] = self._late.popleft().reshape(self.frame_shape)
            self.frames_taken += 1
        return frames

    def _speckle(self, count):
        flaws = self.flaws
        shape = (count, flaws.modes, *flaws.frame_shape)
        fields = self._random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
        if flaws.grain_px:  # a round iris
            down, across = np.meshgrid(*map(np.fft.fftfreq, flaws.frame_shape), indexing="ij")
            iris = np.hypot(down, across) <= 0.5 / flaws.grain_px
            fields = np.fft.ifft2(fields * iris, norm="ortho") / np.float32(np.sqrt(iris.mean()))
        return fields.reshape(count, flaws.modes, -1) / np.float32(np.sqrt(2))

    def _intensity(self, pattern):
        flaws = self.flaws
        pattern = np.ones_like(pattern) if flaws.frozen_panel else pattern
        if flaws.modulation == "phase":
            wanted = np.exp(1j * flaws.stroke * (pattern % (2 * np.pi)))
        else:
            wanted = np.maximum(pattern, flaws.contrast**-0.5)
        self._field = wanted + flaws.slow_panel * (self._field - wanted)
        shaken = np.exp(1j * flaws.vibration_rad * self._random.standard_normal())
        zero_order = np.sqrt(flaws.zero_order * self._segments) * shaken
        field = np.append(self._field * np.sqrt(_gaussian(flaws.input_shape, flaws.beam)), zero_order)

        self._drift()
        lit = np.flatnonzero(field)
        matrix = self.matrix[lit].reshape(len(lit), flaws.modes * self.matrix.shape[2])
        intensity = np.abs(field[lit].astype(np.complex64) @ matrix) ** 2
        if flaws.coherence < 1:
            apart = np.abs(field[lit]).astype(np.float32) ** 2 @ (matrix.real**2 + matrix.imag**2)
            intensity = flaws.coherence * intensity + (1 - flaws.coherence) * apart
        return intensity.reshape(flaws.modes, -1).mean(axis=0) * _gaussian(flaws.frame_shape, flaws.halo)

    def _drift(self):
        """Scatterers jump: each entry of the matrix is drawn anew, at a steady rate."""
        rate = self.flaws.frame_s / self.flaws.decorrelation_s / 2  # intensities decorrelate twice as fast as fields
        if rate:
            entries = self.matrix.reshape(-1)
            moved = self._random.integers(entries.size, size=self._random.poisson(min(rate, 5) * entries.size))
            entries[moved] = self._random.standard_normal((len(moved), 2)) @ [1, 1j] / np.sqrt(2)

    def _electrons(self, intensity):
        flaws = self.flaws
        self._exposures.append(1e-3 if flaws.exposure_ignored else max(self._asked_s, flaws.shortest_exposure_s))
        exposure_ms = self._exposures.popleft() * 1e3
        usual_e = flaws.full_well_e / (16 * self._segments if flaws.modulation == "phase" else 32)
        power = np.exp(
            flaws.flicker * self._random.standard_normal() - self.frames_taken * flaws.frame_s / flaws.fade_s
        )
        light = intensity * (usual_e if flaws.segment_e is None else flaws.segment_e) * power * exposure_ms
        if flaws.bands:
            rows = np.arange(light.size) // flaws.frame_shape[1]
            light *= 1 + flaws.bands * np.sin(0.6 * rows + 1.9 * self.frames_taken)
        if flaws.auto_exposure:
            wanted_gain = min(flaws.full_well_e / 16 / max(light.mean(), 1e-9), 8 / exposure_ms) ** flaws.auto_exposure
            light *= self._auto_gain if flaws.auto_exposure_late else wanted_gain
            self._auto_gain = np.sqrt(self._auto_gain * wanted_gain)
        light[self.hot] += 0.5 * flaws.full_well_e * exposure_ms
        self._charge = light + flaws.ghost * (self._charge - light)
        return np.minimum(self._random.poisson(np.minimum(self._charge, 1e12)), 4 * flaws.full_well_e)

    def _read(self, electrons):
        flaws = self.flaws
        top = 2**flaws.bits - 1
        fill = electrons / flaws.full_well_e
        counts = top * (fill if flaws.gamma == 1 else fill**flaws.gamma) + flaws.black
        counts += self.gain_counts_per_e * flaws.read_noise_e * self._random.standard_normal(len(counts))
        counts += flaws.offset_pattern * self._offsets
        counts[self.blinking] += 0.6 * top * (self._random.random(len(self.blinking)) < flaws.blink_rate)
        ceiling = np.minimum((flaws.ceiling or top) * (1 + flaws.ceiling_spread * self._wells), top)
        counts = np.rint(np.clip(counts, 0, ceiling))
        stamp = 2654435761 * self.frames_taken
        counts[: flaws.stamp_pixels] = [(stamp >> 8 * place) % (top + 1) for place in range(flaws.stamp_pixels)]
        if self.frames_taken in flaws.black_frames:
            counts[:] = 0
        if self.frames_taken in flaws.repeated_frames:
            counts = self._counts
        if self.frames_taken in flaws.torn_frames:
            counts[len(counts) // 2 :] = self._counts[len(counts) // 2 :]
        self._counts = counts
        return counts


class AdjustableBench(FlawedBench):
    """The same, with an exposure. It starts with none chosen, and then exposes for 1 ms."""

    def __init__(self, exposure_s=None, **flaws):
        super().__init__(**flaws)
        self.exposure_s = exposure_s
        self.exposure_range_s = (self.flaws.shortest_exposure_s, 1.0)

    def acquire(self, patterns):
        self._asked_s = self.exposure_s or 1e-3
        return super().acquire(patterns)


class Panel:
    """An SLM driver with one pixel a segment."""

    levels = 256

    def __init__(self, bench):
        self.shape = bench.input_shape
        self._full_grey = self.levels / (2 * np.pi) if bench.modulation == "phase" else self.levels - 1
        self.pattern = np.zeros(self.shape)

    def show(self, image):
        self.pattern = image / self._full_grey


class Sensor:
    """A camera driver that looks at a `Panel` through a bench."""

    def __init__(self, bench, panel):
        self._bench = bench
        self._panel = panel
        self.shape = bench.frame_shape
        self.bit_depth = bench.bit_depth
        self.exposure_range_s = (bench.flaws.shortest_exposure_s, 1.0)

    def set_exposure(self, seconds):
        self._bench._asked_s = max(seconds, self._bench.flaws.shortest_exposure_s)
        return self._bench._asked_s

    def expose(self):
        self._frame = FlawedBench.acquire(self._bench, self._panel.pattern[None])[0]

    def read(self):
        return self._frame


def rig_setup(bench, slm=(), camera=()):
    """A set-up that drives this bench through the rig. ``camera={"lag_frames": None}`` lets the rig measure lag."""
    panel = Panel(bench)
    slm_keys = {"driver": panel, "shape": bench.input_shape, "modulation": bench.modulation, "settle_s": 0}
    camera_keys = {"driver": Sensor(bench, panel), "shape": bench.frame_shape, "black_level": bench.black_level}
    return {"slm": slm_keys | dict(slm), "camera": camera_keys | {"lag_frames": 0} | dict(camera)}


def _gaussian(shape, radius):
    """Intensity over a flattened grid. It falls to 1/e² at ``radius`` half-widths along each axis."""
    if radius == np.inf:
        return 1.0
    down, across = ((2 * np.arange(size) + 1) / size - 1 for size in shape)
    return np.exp(-2 * np.add.outer(down**2, across**2) / radius**2).ravel()
