"""The PyTorch layer on ideal optics, forwards and backwards, beside a complex product written by hand."""

import torch
from measure import best, compare

import specklekit as sk
from specklekit.torch import OpticalLayer

SIZES = (128, 16, 32), (512, 28, 64)  # patterns, and the sides of the SLM and of the frame
GPU_SIZE = 4096, 64, 96


def step_s(optics, patterns):
    weights = torch.randn_like(optics(patterns))

    def step():
        torch.autograd.grad(optics(patterns), patterns, weights)
        if patterns.is_cuda:
            torch.cuda.synchronize()

    return best(step)


def by_hand(segments, pixels, modulation, device):
    matrix = torch.randn(segments, pixels, dtype=torch.complex64, device=device)
    if modulation == "phase":
        return lambda x: (torch.exp(1j * x) @ matrix).abs().square()
    return lambda x: (x.to(torch.complex64) @ matrix).abs().square()


def row(device, modulation, count, slm_side, frame_side):
    slm = {"shape": [slm_side] * 2, "modulation": modulation}
    camera = {"driver": "ideal", "shape": [frame_side] * 2}
    layer = OpticalLayer(sk.open_backend({"slm": slm, "camera": camera})).to(device)
    segments, pixels = slm_side**2, frame_side**2
    patterns = torch.rand(count, segments, device=device, requires_grad=True)
    plain = step_s(by_hand(segments, pixels, modulation, device), patterns)
    work = f"{modulation.capitalize()}, {count:,} x {segments} → {pixels}, {device}"
    return compare(work, step_s(layer, patterns), limit=("the complex product", plain))


def rows():
    for modulation in ("amplitude", "phase"):
        yield from (row("cpu", modulation, *size) for size in SIZES)
        if torch.cuda.is_available():
            yield from (row("cuda", modulation, *size) for size in [*SIZES, GPU_SIZE])
