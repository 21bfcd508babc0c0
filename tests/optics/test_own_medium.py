"""What every medium gives: its field, the adjoint of that, and a fast path that agrees. A user's own does as well."""

import os
import pickle
import shutil

import numpy as np
import pytest
from support import bench, random_patterns, setup, write_setup

import specklekit as sk
from optics.capability import offered
from optics.media.medium import MatrixMedium
from optics.media.models import register_medium
from optics.media.settings import MediumSettings
from optics.simulator.linear import Differentiable


class Fibre(MediumSettings):
    guided: int = 20

    def build(self, layout):
        random = layout.generator()
        enters = random.standard_normal((self.guided, 2 * layout.segments)).view(complex)
        leaves = random.standard_normal((layout.pixels, 2 * self.guided)).view(complex)
        return MatrixMedium(leaves @ enters / np.sqrt(4 * self.guided))


register_medium("Test-Fibre", Fibre)

IDEAL = {"driver": "ideal", "shape": [7, 10]}
EVERY_MODEL = {"reference": 4, "halo_radius": 1.5, "fade_s": 50}
MEDIA = [
    {},
    {"grain_px": 1, "polarisation": 0.4},
    {"grain_px": 0.6, "decorrelation_s": 2},
    {"model": "screens", "polarisation": 0.4},
    {"model": "measured"},
    {"model": "test-fibre", "polarisation": 0.4},
]
SLMS = [
    {"modulation": "amplitude", "contrast": 30, "beam_radius": 1},
    {"modulation": "phase", "zero_order": 0.1},
]


@pytest.fixture(params=MEDIA, ids=str)
def medium(request, tmp_path):
    if request.param.get("model") != "measured":
        return request.param | EVERY_MODEL
    np.save(tmp_path / "matrix.npy", random_complex(70, 54))
    return request.param | EVERY_MODEL | {"path": str(tmp_path / "matrix.npy")}


def random_complex(*shape):
    return np.random.default_rng(shape).standard_normal((*shape, 2)).view(complex)[..., 0]


@pytest.mark.parametrize("slm", SLMS)
def test_the_frames_are_the_squared_field_and_the_adjoint_is_its_transpose(slm, medium):
    backend = bench(slm=slm, medium=medium, camera=IDEAL)
    optics = offered(backend, Differentiable).linear_optics()
    pattern = np.random.default_rng(0).random((1, 6, 9))
    for time_s in (7.0, 0.0):
        backend.clock_s = time_s
        field = optics.field(optics.drive(pattern), time_s)
        np.testing.assert_allclose(backend.acquire(pattern).ravel(), (abs(field[0]) ** 2).sum(0), rtol=2e-3, atol=1e-3)

    x = random_complex(3, 54)
    forwards = optics.field(x, 7.0) - optics.field(0 * x, 7.0)
    y = random_complex(*forwards.shape)
    assert np.vdot(y, forwards) == pytest.approx(np.vdot(optics.adjoint(y, 7.0), x), rel=1e-3)


@pytest.mark.parametrize("slm", SLMS)
def test_the_gradient_is_that_of_the_frames_in_partly_coherent_light(slm, medium):
    backend = bench(slm=slm, medium=medium | {"coherence": 0.6}, camera=IDEAL)
    random = np.random.default_rng(0)
    pattern = random.uniform(0.2, 0.8, (1, 6, 9))
    step = random.uniform(-0.02, 0.02, pattern.shape)
    weights = random.random((1, 7, 10))

    def total(shown):
        backend.clock_s = 0
        return (backend.acquire(shown) * weights).sum()

    gradient = backend.linear_optics().gradient(pattern, weights, None)
    assert (gradient * step).sum() == pytest.approx((total(pattern + step) - total(pattern - step)) / 2, rel=0.01)


def test_the_linear_optics_know_the_camera_s_counts():
    backend = bench(camera={"shape": [7, 10], "exposure_s": 2e-5, "gain_spread": 0.1})
    optics = backend.linear_optics()
    patterns = random_patterns(1).repeat(3000, axis=0)
    expected = abs(optics.field(optics.drive(patterns[:1]))) ** 2 * optics.counts_per_intensity(2e-5)
    measured = backend.acquire(patterns).mean(axis=0) - backend.black_level
    np.testing.assert_allclose(measured.ravel(), expected.ravel(), atol=0.6)


def test_a_pickled_simulator_goes_on_where_it_was(medium):
    backend = bench(slm={"ghost": 0.2}, medium=medium, camera={"shape": [7, 10], "exposure_s": 1e-5, "frame_time_s": 1})
    patterns = random_patterns(5)
    backend.acquire(patterns)
    copy = pickle.loads(pickle.dumps(backend))
    np.testing.assert_array_equal(copy.acquire(patterns), backend.acquire(patterns))
    assert sk.describe(copy) == sk.describe(backend)


def test_an_own_medium_has_its_keys_its_identity_and_its_rank():
    def opened(seed=0, **keys):
        return bench(medium={"model": "TEST-fibre"} | keys, camera={"driver": "ideal", "shape": [16, 16]}, seed=seed)

    identities = [sk.describe(backend).medium for backend in (opened(), opened(seed=1), opened(guided=5))]
    assert len(set(identities)) == 3
    assert sk.describe(sk.open_backend(sk.describe(opened(guided=5)).setup)).medium == identities[2]
    frames = opened(guided=5).acquire(random_patterns(100)).reshape(100, -1)
    assert np.linalg.matrix_rank(frames) == 5**2
    with pytest.raises(ValueError, match="did you mean 'guided'"):
        opened(guide=5)
    with pytest.raises(ValueError, match="grain_px is for the gaussian model"):
        opened(grain_px=2)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(np.ones((3, 54)), r"'faulty' gave .* \(1, 3\), not numbers of \(1, 70\)"), (np.full((70, 54), np.nan), "finite")],
)
def test_a_faulty_medium_is_named(matrix, message):
    class Faulty(MediumSettings):
        def build(self, layout):
            return MatrixMedium(matrix)

    register_medium("faulty", Faulty)
    with pytest.raises(ValueError, match=message):
        bench(medium={"model": "faulty"}, camera=IDEAL).acquire(random_patterns(1))


@pytest.mark.parametrize(("name", "settings"), [("gaussian", Fibre), ("x", MediumSettings), ("x", Fibre()), ("x", int)])
def test_only_a_new_name_and_a_whole_class_can_be_registered(name, settings):
    with pytest.raises(ValueError, match=r"choose another name|subclass of MediumSettings"):
        register_medium(name, settings)


def test_an_installed_package_adds_a_medium_through_its_entry_point(cli, tmp_path, monkeypatch):
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1\n")
    (tmp_path / "lab-1.dist-info" / "entry_points.txt").write_text("[specklekit.plugins]\nlab = lab_media\n")
    (tmp_path / "lab_media.py").write_text(
        "import numpy as np, specklekit as sk\n"
        "class Even(sk.MediumSettings):\n"
        "    def build(self, layout):\n"
        "        return sk.MatrixMedium(np.ones((layout.pixels, layout.segments)))\n"
        "sk.register_medium('even', Even)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    np.save(tmp_path / "patterns.npy", np.ones((2, 6, 9)))
    path = write_setup(tmp_path / "even.toml", setup(medium={"model": "even"}, camera=IDEAL))
    cli("acquire", path, tmp_path / "patterns.npy", "-o", tmp_path / "run.h5")
    with sk.Recording(tmp_path / "run.h5") as run:
        np.testing.assert_array_equal(run.frames[:], 54**2)


def test_a_set_up_and_its_matrix_can_move_together(tmp_path):
    (tmp_path / "old").mkdir()
    np.save(tmp_path / "old" / "matrix.npy", random_complex(70, 54))
    content = setup(medium={"model": "measured", "path": "matrix.npy"}, camera={"shape": [7, 10], "exposure_s": 1e-5})
    before = sk.describe(sk.open_backend(write_setup(tmp_path / "old" / "twin.toml", content)))
    shutil.move(tmp_path / "old", tmp_path / "new")
    after = sk.describe(sk.open_backend(tmp_path / "new" / "twin.toml"))
    assert (after.medium, after.physics) == (before.medium, before.physics)
