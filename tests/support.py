"""Set-ups, patterns and stand-in backends that several test files use."""

import json

import numpy as np

import specklekit as sk


def setup(slm=(), medium=(), camera=(), seed=0):
    """The gate's usual bench, with changes: 1000 electrons a pixel from two lit segments. None drops a key."""
    sections = {
        "slm": {"shape": [6, 9]} | dict(slm),
        "medium": dict(medium),
        "camera": {"shape": [32, 64], "exposure_s": 1e-3} | dict(camera),
    }
    return {"seed": seed} | {name: {k: v for k, v in keys.items() if v is not None} for name, keys in sections.items()}


def bench(**changes):
    return sk.open_backend(setup(**changes))


def small_bench(**camera):
    return bench(camera={"shape": [3, 5], "exposure_s": 5e-5} | camera)


def write_setup(path, content):
    lines = [f"{key} = {json.dumps(value)}" for key, value in content.items() if not isinstance(value, dict)]
    for name, section in content.items():
        if isinstance(section, dict):
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in section.items())]
    path.write_text("\n".join(lines))
    return path


def random_patterns(n, shape=(6, 9), lit=0.5, seed=0):
    return np.random.default_rng(seed).random((n, *shape)) < lit


def streamed(backend, patterns, **options):
    return np.concatenate([block.frames for block in backend.stream(patterns, **options)])


class Plain:
    """The least that a backend can be: another one's attributes, and any function as ``acquire``."""

    def __init__(self, like, acquire=None):
        for name in ("input_shape", "frame_shape", "modulation", "bit_depth", "black_level"):
            setattr(self, name, getattr(like, name))
        self.acquire = acquire or like.acquire


def mispaired(frames, patterns, **slm):
    """The frames that are not the speckle of their own pattern on the usual medium."""
    shape = list(frames.shape[1:])
    ideal = bench(slm=slm, camera={"driver": "ideal", "shape": shape}).acquire(patterns)
    a, b = (x.reshape(len(x), -1) - x.mean(axis=(1, 2))[:, None] for x in (frames.astype(float), ideal))
    return np.flatnonzero((a * b).sum(1) <= 0.98 * np.sqrt((a * a).sum(1) * (b * b).sum(1))).tolist()


def bright(slm=(), **camera):
    """A set-up that exposes half-lit patterns well."""
    return setup(slm=slm, camera={"shape": [8, 16], "exposure_s": 8e-5, "bit_depth": 8} | camera)
