"""`OpticalFeatures` and its encodings, inside scikit-learn."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.datasets import make_circles
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import bench, bright

import specklekit as sk

X = np.random.default_rng(0).standard_normal((4, 6))
ENCODINGS = "amplitude", "phase", "threshold", "thermometer", "bit-planes"


def kernel(x, **settings):
    features = sk.OpticalFeatures(200_000, **settings).fit_transform(x)
    return features @ features.T / 200_000


@parametrize_with_checks([sk.OpticalFeatures(16, encoding=kind, root=kind == "phase") for kind in ENCODINGS[1:]])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_intensity_and_its_root_reach_their_closed_form_kernels():
    norms = np.outer(*[np.linalg.norm(X, axis=1)] * 2)
    np.testing.assert_allclose(kernel(X, encoding="raw"), norms**2 + (X @ X.T) ** 2, rtol=0.03)
    wanted = np.pi / 4 * norms * special.hyp2f1(-0.5, -0.5, 1, np.minimum((X @ X.T / norms) ** 2, 1))
    np.testing.assert_allclose(kernel(X, encoding="raw", root=True), wanted, rtol=0.01)


def test_the_reference_is_a_plane_wave_on_centred_rows_of_unit_power():
    model = sk.OpticalFeatures(200_000, root=False, reference=2).fit(X * [1, 10, 100, 1, 1, 0] + 5)
    x = model.stack_.layers[0].encoding(X * [1, 10, 100, 1, 1, 0] + 5)[:, 0]
    np.testing.assert_allclose([*x.sum(axis=0), np.square(x).sum(axis=1).mean()], [0] * 6 + [1], atol=1e-6)
    features = model.transform(X * [1, 10, 100, 1, 1, 0] + 5).astype(float)
    np.testing.assert_allclose(features.mean(axis=1), 4 + np.square(x).sum(axis=1), rtol=0.01)
    np.testing.assert_allclose(np.cov(features), 8 * x @ x.T + (x @ x.T) ** 2, atol=0.2)


def test_images_are_flattened():
    images = np.random.default_rng(0).integers(256, size=(5, 4, 3, 3), dtype=np.uint8)
    wanted = sk.OpticalFeatures(32).fit_transform(images.reshape(5, -1))
    np.testing.assert_array_equal(sk.OpticalFeatures(32).fit(images).transform(list(images)), wanted)


def test_phases_reach_the_kernel_of_their_complex_fields():
    fields = np.c_[np.exp(1j * np.pi * (X - X.min(axis=0)) / np.ptp(X, axis=0)), np.full(4, -1)]
    np.testing.assert_allclose(
        kernel(X, encoding="phase", root=False), 49 + abs(fields @ fields.conj().T) ** 2, rtol=0.02
    )


@pytest.mark.parametrize(
    ("kind", "shown"),
    [
        ("threshold", ["0000", "0000", "1111", "1111"]),
        ("thermometer", ["0000", "1000", "1110", "1111"]),
        ("bit-planes", ["0000", "0101", "1011", "1111"]),
    ],
)
def test_binary_encodings_follow_the_training_rows_alone(kind, shown):
    code = sk.ValueCode.fit(np.linspace(0, 16, 81)[:, None], bench(slm={"shape": [1, 4]}), kind)
    assert ["".join(map(str, row[0].astype(int))) for row in code(np.array([[-9], [5.5], [11.5], [99]]))] == shown


def test_sparse_matrices_and_data_frames_give_what_arrays_give():
    x = np.where(X > 0, X, 0)
    model = sk.OpticalFeatures(32, encoding="thermometer")
    wanted = model.fit_transform(x)
    np.testing.assert_array_equal(model.fit_transform(sparse.csc_array(x)), wanted)
    np.testing.assert_array_equal(model.set_output(transform="pandas").fit_transform(pd.DataFrame(x)), wanted)


def test_a_grid_search_on_the_serial_rig_opens_no_second_port():
    x, y = make_circles(120, noise=0.03, factor=0.3, random_state=0)
    with sk.emulate(bright(lag_frames=0)) as (rig, _), sk.open_backend(rig) as backend:
        with pytest.raises(sk.DeviceError):
            sk.open_backend(rig)
        pipeline = make_pipeline(sk.OpticalFeatures(128, backend=backend), sk.RidgeReadout())
        grid = {"opticalfeatures__encoding": ["threshold", "thermometer"]}
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(x, y)
        assert search.best_params_ == {"opticalfeatures__encoding": "thermometer"}
        assert search.best_score_ > 0.9
        with pytest.raises(TypeError, match="n_jobs=1"):
            copy.deepcopy(backend)
