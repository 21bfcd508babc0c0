"""A run guards itself. The bench here shares no code with the simulator."""

import logging
import queue
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import specklekit as sk
from devices.recording import guard
from devices.recording.importing import write_recording
from devices.recording.inspection import inspect


class Table:
    """An optical table, on which ``mishap(table, number, frame)`` may spoil each exposure."""

    exposure_range_s = (1e-6, 1.0)

    def __init__(self, mishap=None, *, electrons=400.0, shape=(16, 32), block=256, **traits):
        self.input_shape, self.frame_shape = (6, 9), shape
        self.modulation = traits.get("modulation", "binary")
        self.bit_depth, self.black_level = traits.get("bits", 12), traits.get("stated_black", traits.get("black", 20))
        self.exposure_s = 1e-3
        self.mishap, self.electrons, self.block, self.traits = mishap, electrons, block, traits
        self.random = np.random.default_rng(5)
        self.exposures, self.last = 0, np.zeros(shape, np.uint16)
        self.matrix = self.medium(0)

    def medium(self, seed):
        normals = np.random.default_rng(seed).normal(size=(2, 54, np.prod(self.frame_shape)))
        rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in (6, 9)), indexing="ij")
        beam = np.exp(-self.traits.get("uneven", 0) * (rows**2 + columns**2)).reshape(54, 1)
        rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in self.frame_shape), indexing="ij")
        halo = np.exp(-self.traits.get("halo", 0) * (rows**2 + columns**2)).ravel()
        return ((normals[0] + 1j * normals[1]) * beam * halo / np.sqrt(54)).astype(np.complex64)

    def light(self, patterns, matrix=None):
        flat = np.reshape(patterns, (len(patterns), 54)).astype(np.float32)
        field = (np.exp(1j * flat) if self.modulation == "phase" else flat) @ (
            self.matrix if matrix is None else matrix
        )
        return self.electrons * np.abs(field).reshape(-1, *self.frame_shape) ** 2

    def read(self, light):
        if not self.traits.get("noiseless"):
            flicker = 1 + self.traits.get("flicker", 0.01) * self.random.standard_normal((*light.shape[:-2], 1, 1))
            light = np.maximum(light * flicker, 0)
            light = light + np.sqrt(light + 4) * self.random.standard_normal(light.shape, np.float32)
        counts = light * self.traits.get("gain", 0.5) + self.traits.get("black", 20)
        return np.clip(np.rint(counts), 0, self.traits.get("ceiling", 2**self.bit_depth - 1)).astype(np.uint16)

    def acquire(self, patterns):
        frames = self.read(self.light(patterns))
        for number in range(len(frames)) if self.mishap else ():
            spoiled = self.mishap(self, self.exposures + number, patterns[number], frames[number])
            self.last = frames[number] = frames[number] if spoiled is None else spoiled
        self.exposures += len(frames)
        return frames

    def stream(self, patterns, start=0, series=0):
        for first in range(start, patterns.shape[0], self.block):
            frames = self.acquire(patterns[first : first + self.block])
            yield frames, np.arange(first, first + len(frames), dtype=float)


def dimmed(share):
    return lambda table, pattern, frame: table.read(share * table.light([pattern])[0])


def zero_rows(table, pattern, frame):
    return frame * (np.arange(len(frame)) // 2 != 3)[:, None]


SPOILERS = {
    "blocked": (dimmed(0), "light"),
    "faded": (dimmed(0.4), "light"),
    "zeros": (lambda table, pattern, frame: 0 * frame, "camera"),
    "zero rows": (zero_rows, "camera"),
    "torn": (lambda table, pattern, frame: np.concatenate([frame[:11], table.last[11:]]), "camera"),
    "frozen": (lambda table, pattern, frame: table.last, "camera"),
    "moved": (lambda table, pattern, frame: table.read(table.light([pattern], table.other)[0]), "medium"),
}
Table.other = Table().medium(1)


def during(numbers, kind):
    return lambda table, number, *shown: SPOILERS[kind][0](table, *shown) if number in numbers else None


def half_lit(n, lit=0.5):
    return np.random.default_rng(n).random((n, 6, 9)) < lit


def wrong_frames(path, table, least=0.75):
    """By the table's own matrix: frames with a row that is not their pattern's speckle, or with too little light."""
    with sk.Recording(path) as run:
        rows = run.schedule.rows(0, run.exposed)
        found = run.stored("frames")[:][rows] - 20.0
        wanted = table.light(run.patterns[:][rows]) / 2
    share = found.mean(axis=(1, 2)) / wanted.mean(axis=(1, 2))
    misfit = np.abs(found - share[:, None, None] * wanted).mean(axis=2).max(axis=1) / wanted.mean(axis=(1, 2))
    return rows[(share < least) | (misfit > 0.25)].tolist()


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(guard, "PAUSES_S", (0.0,) * len(guard.PAUSES_S))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.h5"


@pytest.mark.parametrize("block", [1, 256])
@pytest.mark.parametrize("kind", [kind for kind in SPOILERS if kind != "moved"])
def test_glitches_are_taken_again_and_reported(path, kind, block, caplog):
    table = Table(during({3, 40, 41, 502, 503, 504, 555}, kind), block=block)
    assert sk.record(table, half_lit(600), path) == 600
    assert wrong_frames(path, table) == []
    assert SPOILERS[kind][1] in caplog.text
    with sk.Recording(path) as run:
        assert not inspect(run).spoiled


@pytest.mark.parametrize(("block", "shuffle"), [(1, False), (256, True)])
@pytest.mark.parametrize("kind", SPOILERS)
def test_a_lasting_fault_stops_the_run_with_its_cause_and_it_resumes(path, kind, block, shuffle):
    table = Table(during(range(620, 10**6), kind), block=block)
    with pytest.raises(sk.DeviceError, match=f"^the {SPOILERS[kind][1]}"):
        sk.record(table, half_lit(1100), path, shuffle=shuffle)
    with sk.Recording(path) as run:
        assert run.exposed == (500 if kind == "moved" else 616)  # four of the exposures were probes
    assert wrong_frames(path, table) == []
    with pytest.raises((ValueError, sk.DeviceError), match=r"light|medium|camera"):
        sk.record(table, half_lit(1100), path, resume=True)
    assert sk.record(Table(), half_lit(1100), path, resume=True) == 1100 - run.exposed
    assert wrong_frames(path, table) == []


@pytest.mark.parametrize("traits", [{}, {"uneven": 1}, {"stated_black": 0, "black": 500}])
def test_a_beam_blocked_between_two_probes_leaves_no_dark_frame(path, traits):
    patterns = np.eye(54, dtype=bool)[np.arange(1500) * 7 % 54].reshape(-1, 6, 9)
    table = Table(during(range(600, 859), "blocked"), electrons=20_000, block=1000, **traits)
    sk.record(table, patterns, path)
    with sk.Recording(path) as run:
        assert (run.frames[:].std(axis=(1, 2)) > 0.35 * table.light(patterns).std(axis=(1, 2))).all()


class TriggeredPair:
    """The table as a sequence SLM and its triggered camera, in one object."""

    def __init__(self, table):
        self.table, self.waiting, self.counter = table, queue.Queue(), 0
        self.slm = SimpleNamespace(shape=(6, 9), levels=2, capacity=200, show=self.show, load=self.load, play=self.play)
        self.camera = SimpleNamespace(
            shape=table.frame_shape,
            bit_depth=12,
            set_exposure=lambda seconds: seconds,
            expose=lambda: None,
            read=lambda: table.acquire(self.images[-1:])[0],
            arm=lambda count: None,
            fetch=self.fetch,
            disarm=lambda: None,
        )

    def show(self, image):
        self.images = np.array([image])

    def load(self, images):
        self.images = np.array(images)

    def play(self, period_s):
        for frame in self.table.acquire(self.images):
            self.counter += 1
            self.waiting.put((frame, self.counter))

    def fetch(self, timeout_s):
        return None if self.waiting.empty() else self.waiting.get()


def test_a_triggered_rig_is_guarded_while_it_plays_ahead(path):
    def record(table):
        pair = TriggeredPair(table)
        camera = {"shape": [16, 32], "exposure_s": 1e-4, "black_level": 20, "trigger": "hardware"}
        setup = {"slm": {"driver": pair.slm, "shape": [6, 9]}, "camera": {"driver": pair.camera} | camera}
        with sk.open_backend(setup) as rig:
            return sk.record(rig, half_lit(3000), path, resume=True)

    glitches, death = during(range(450, 709), "blocked"), during(range(2500, 10**6), "faded")
    with pytest.raises(sk.DeviceError, match=r"^the light is at 40%"):
        record(Table(lambda *shown: death(*shown) if shown[1] > 1000 else glitches(*shown)))
    assert wrong_frames(path, Table()) == []
    assert 500 < record(Table()) < 1500
    assert wrong_frames(path, Table()) == []


def test_a_slow_fade_is_stopped_and_its_dim_frames_are_taken_back(path):
    table = Table(lambda table, number, *shown: dimmed(max(0.4, 1 - number / 3000))(table, *shown))
    with pytest.raises(sk.DeviceError, match="the light"):
        sk.record(table, half_lit(3000), path)
    assert wrong_frames(path, table, least=0.75) == []
    assert 2300 < sk.record(Table(), half_lit(3000), path, resume=True) < 2800


def test_darkness_and_drift_are_recorded_only_on_purpose(path):
    with pytest.raises(sk.DeviceError, match="no light"):
        sk.record(Table(electrons=0), half_lit(50), path)
    assert sk.record(Table(electrons=0), half_lit(50), path.with_name("dark.h5"), guard=False) == 50
    assert sk.record(Table(electrons=0), half_lit(50, lit=0), path.with_name("unlit.h5")) == 50
    moving = Table(during(range(100, 10**6), "moved"))
    assert sk.record(moving, half_lit(600), path.with_name("drift.h5"), guard=False) == 600
    for name, medium in {"off.h5": {"flux_e_per_s": 0}, "drifting.h5": {"decorrelation_s": 0.01}}.items():
        simulator = sk.open_backend({"slm": {"shape": [6, 9]}, "medium": medium, "camera": {"shape": [8, 16]}})
        assert sk.record(simulator, half_lit(600), path.with_name(name)) == 600


def test_an_exposure_that_was_chosen_in_the_dark_is_chosen_again(path):
    class Timed(Table):
        def light(self, patterns, matrix=None):
            return super().light(patterns, matrix) * (self.exposure_s or 1e-3) / 1e-3

    table = Timed(electrons=0)
    table.exposure_s = None
    with pytest.raises(sk.DeviceError, match="no light"):
        sk.record(table, half_lit(50), path)
    table.electrons = 400
    assert sk.record(table, half_lit(50), path, resume=True) == 50
    with sk.Recording(path) as run:
        assert 2000 < run.frames[:].max() < 4095


def mixed(n):
    """Every density from none to all, with runs of one pattern."""
    random = np.random.default_rng(n)
    patterns = random.random((n, 6, 9)) < random.random((n, 1, 1)) ** 3
    return patterns[np.maximum.accumulate(np.where(random.random(n) < 0.5, np.arange(n), 0))]


def sorted_one_hot(n):
    return np.eye(54, dtype=bool)[np.arange(n) * 54 // n].reshape(n, 6, 9)


def phases(n):
    return np.cumsum(np.random.default_rng(n).normal(0, 0.05, (n, 6, 9)), axis=0)


HEALTHY = {
    "bright": (half_lit, {}),
    "dim": (half_lit, {"electrons": 0.5}),
    "dim, black level 0": (mixed, {"electrons": 3, "black": 0, "gain": 0.1}),
    "flickering": (mixed, {"flicker": 0.1}),
    "uneven and sorted": (sorted_one_hot, {"uneven": 2, "electrons": 20_000}),
    "noiseless": (mixed, {"noiseless": True}),
    "noiseless, two bits, in a halo": (mixed, {"noiseless": True, "bits": 2, "black": 0, "gain": 0.005, "halo": 2}),
    "four bits, creeping phases": (phases, {"modulation": "phase", "bits": 4, "black": 0, "gain": 0.002}),
    "clipping": (mixed, {"electrons": 40_000}),
    "15 pixels": (mixed, {"shape": (3, 5)}),
    "black level overstated": (half_lit, {"electrons": 20, "stated_black": 100}),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_is_never_stopped_nor_called_spoiled(path, name):
    patterns, traits = HEALTHY[name]
    count = 100_000 if name in ("bright", "dim") else 12_000
    table = Table(**{"shape": (8, 16)} | traits)
    assert sk.record(table, patterns(count), path) == count
    assert table.exposures < 1.1 * count
    with sk.Recording(path) as run:
        assert not inspect(run).spoiled


def test_rows_that_the_sensor_never_fills_are_no_fault(path):
    assert sk.record(Table(during(range(10**6), "zero rows")), half_lit(100), path) == 100
    with sk.Recording(path) as run:
        assert not inspect(run).spoiled


@pytest.mark.parametrize("numbers", [range(300, 301), range(300, 559), range(300, 1200)])
@pytest.mark.parametrize("kind", [kind for kind in SPOILERS if kind != "moved"])
def test_spoiled_frames_from_elsewhere_are_named_with_their_culprit(path, kind, numbers):
    patterns = half_lit(1200)
    frames = Table(during(numbers, kind), uneven=0.5).acquire(patterns)
    write_recording(patterns, frames, path, modulation="binary", bit_depth=12, black_level=20)
    with sk.Recording(path) as run:
        (spoiled,) = inspect(run).spoiled
    assert (spoiled.culprit, spoiled.frames.tolist()) == (SPOILERS[kind][1], list(numbers))


@pytest.mark.parametrize("kind", ["blocked", "moved"])
def test_info_fails_an_old_recording_that_is_spoiled_and_resuming_mends_it(path, kind, cli):
    table = Table(during(range(600, 10**6), kind))
    sk.record(table, half_lit(1100), path, guard=False)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 1
        del file.attrs["on_purpose"], file["probe_crc32"]
    assert f"the {SPOILERS[kind][1]}" in cli("info", path, status=1).stdout
    assert sk.record(Table(), half_lit(1100), path, resume=True) <= 600
    assert wrong_frames(path, table) == []
    with sk.Recording(path) as run:
        assert not inspect(run).spoiled


@pytest.mark.parametrize("ceiling", [4095, 3000])
def test_a_few_clipped_frames_among_many_are_reported(path, ceiling, caplog):
    patterns = half_lit(5000, lit=0.03)
    patterns[1001:1011] = True
    with caplog.at_level(logging.WARNING):
        sk.record(Table(electrons=2000, ceiling=ceiling), patterns, path, probe_every=0)
    assert "10 frames are saturated" in caplog.text
