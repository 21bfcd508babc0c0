"""The PyTorch layer."""

import copy
import doctest
import subprocess
import sys

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from support import Plain

import specklekit as sk

torch = pytest.importorskip("torch", reason="needs the extra torch")
from specklekit.torch import OpticalLayer  # noqa: E402

torch.set_num_threads(1)
IDEAL = {"driver": "ideal"}
on_every_device = pytest.mark.parametrize("device", ["cpu"] + ["cuda"] * torch.cuda.is_available())


def small(modulation="amplitude", camera=IDEAL, medium=(), shape=(2, 3), **slm):
    slm = {"shape": list(shape), "modulation": modulation} | slm
    return sk.open_backend({"slm": slm, "medium": dict(medium), "camera": {"shape": [4, 4]} | camera})


def patterns(count=3, dtype=torch.float32, device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return (0.1 + 0.8 * torch.rand(count, 2, 3, dtype=dtype, generator=generator)).to(device).requires_grad_()


def gradient(layer, device="cpu"):
    x = patterns(20, device=device)
    weights = torch.randn(20, 4, 4, generator=torch.Generator().manual_seed(1)).to(device)
    (layer.to(device)(x) * weights).sum().backward()
    return x.grad.flatten().cpu()


@pytest.mark.parametrize("medium", [{}, {"reference": 2, "polarisation": 0.5, "grain_px": 1.5}, {"model": "screens"}])
@pytest.mark.parametrize("modulation", ["amplitude", "phase"])
@on_every_device
def test_ideal_optics_give_the_backends_frames_and_pass_gradcheck(modulation, medium, device):
    backend, x = small(modulation, medium=medium), patterns(dtype=torch.float64, device=device)
    layer = OpticalLayer(backend)
    frames = layer(x)
    assert (frames.device.type, frames.dtype) == (device, torch.float64)
    np.testing.assert_allclose(frames.numpy(force=True), backend.acquire(x.numpy(force=True)), rtol=1e-3, atol=1e-4)
    assert torch.autograd.gradcheck(layer, x)


@pytest.mark.parametrize("modulation", ["binary", "amplitude", "phase"])
@on_every_device
def test_ideal_optics_keep_their_precision_at_a_usual_size(modulation, device):
    backend = small(modulation, camera=IDEAL | {"shape": [31, 33]}, shape=(28, 28))
    x = torch.rand(50, 28, 28, generator=torch.Generator().manual_seed(0))
    x = x.round() if modulation == "binary" else x
    layer = OpticalLayer(backend).to(device)
    assert layer(x.to("meta")).is_meta  # so it does not ask the backend
    wanted = backend.acquire(x.numpy())
    assert abs(layer(x.to(device)).numpy(force=True) - wanted).max() < 1e-3 * wanted.mean()


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
@on_every_device
def test_mixed_precision_changes_neither_frames_nor_gradients(half, device):
    layer = OpticalLayer(small()).to(device)
    x = patterns(20, device=device).to(half)
    with torch.autocast(device, half):
        mixed = layer(x)
    full = layer(x.float())
    torch.testing.assert_close(mixed, full)
    torch.testing.assert_close(torch.autograd.grad(mixed.sum(), x), torch.autograd.grad(full.sum(), x))


def test_ideal_optics_follow_the_tensors_device():
    frames = OpticalLayer(small())(torch.empty(5, 6, device="meta"))  # which holds no values, so NumPy cannot read it
    assert (frames.device.type, frames.shape) == ("meta", (5, 16))


@pytest.mark.parametrize("flaw", [{"camera": {"exposure_s": 1e-3}}, {"levels": 4}, {"medium": {"coherence": 0.5}}])
@on_every_device
def test_any_other_bench_gives_its_own_frames_noise_and_all(flaw, device):
    x, layer, same = patterns(device=device), OpticalLayer(small(**flaw)), small(**flaw)
    frames = layer(x)
    assert frames.device.type == device
    np.testing.assert_array_equal(frames.numpy(force=True), same.acquire(x.numpy(force=True)))


@pytest.mark.parametrize("modulation", ["amplitude", "phase"])
@on_every_device
def test_the_adjoint_and_a_measured_matrix_give_the_gradient_of_the_mean_frames(modulation, device):
    noisy = small(modulation, camera={"exposure_s": 1e-4})
    counts_per_intensity = 5e5 * 1e-4 * 4095 / 16000
    exact = counts_per_intensity * gradient(OpticalLayer(small(modulation)))
    np.testing.assert_allclose(gradient(OpticalLayer(noisy), device), exact, rtol=1e-3, atol=1e-2)
    for measured in (OpticalLayer(noisy, sk.measure_matrix(noisy)), OpticalLayer(Plain(noisy))):
        assert (gradient(measured, device) - exact).norm() < 0.2 * exact.norm()


def test_a_binary_slm_is_lit_above_one_half_and_passes_the_gradient_on():
    backend, x = small("binary"), patterns()
    frames = OpticalLayer(backend)(x)
    np.testing.assert_allclose(frames.detach(), backend.acquire(x.detach().numpy() > 0.5), rtol=1e-4, atol=1e-5)
    frames.sum().backward()
    assert x.grad.abs().min() > 0


def test_clipped_pixels_have_no_gradient_and_are_told_of(caplog):
    assert not gradient(OpticalLayer(small(camera={}), exposure_s=1000)).any()
    assert "100 % of the pixels clip" in caplog.text


def test_what_cannot_be_trained_through_is_refused():
    layer = OpticalLayer(small(camera={}))
    with pytest.raises(ValueError, match=r"SLM needs \(n, 2, 3\) or \(n, 6\)"):
        layer(torch.zeros(4, 5))
    with pytest.raises(ValueError, match="amplitudes lie in"):
        layer(torch.full((4, 6), 2.0))
    with pytest.raises(ValueError, match="matrix failed"):
        OpticalLayer(Plain(small("phase", camera={"exposure_s": 1e-4}, medium={"flux_e_per_s": 0})))


def test_the_exposure_is_saved_with_the_network_and_copies_share_the_bench():
    trained, fresh = (torch.nn.Sequential(OpticalLayer(small(camera={}), exposure_s=s)) for s in (2e-4, None))
    fresh.load_state_dict(trained.state_dict())
    assert fresh[0].exposure_s == 2e-4
    assert not torch.equal(copy.deepcopy(fresh)(patterns()), fresh(patterns()))


def digits_accuracy(layer, train_encoder, device):
    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(np.float32(images / 16), labels, test_size=0.25, stratify=labels, random_state=0)
    x, x_test, y, y_test = (torch.from_numpy(part).to(device) for part in parts)
    torch.manual_seed(0)
    encoder = torch.nn.Linear(64, 16).requires_grad_(train_encoder)
    network = torch.nn.Sequential(encoder, torch.nn.Sigmoid(), layer, torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 10))
    optimiser = torch.optim.AdamW(network.to(device).parameters(), 0.03, weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 800)
    for rows in torch.randint(len(x), (800, 128)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(x[rows]), y[rows], label_smoothing=0.05).backward()
        optimiser.step()
        schedule.step()
    return (network.eval()(x_test).argmax(dim=1) == y_test).float().mean().item()


@on_every_device
def test_digits_are_learnt_through_16_noisy_segments_with_a_measured_matrix(device):
    backend = small(camera={"bit_depth": 8}, shape=(4, 4), contrast=100, levels=32)
    layer = OpticalLayer(backend, sk.measure_matrix(backend))
    trained, frozen = digits_accuracy(layer, True, device), digits_accuracy(layer, False, device)
    print(trained, frozen)
    assert trained >= 0.96
    assert frozen < 0.8


def test_its_help_runs():
    (example,) = [test for test in doctest.DocTestFinder().find(OpticalLayer, globs={}) if test.examples]
    assert doctest.DocTestRunner().run(example).failed == 0


def test_no_public_name_imports_torch():
    script = "import sys, specklekit.cli; from specklekit import *; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
