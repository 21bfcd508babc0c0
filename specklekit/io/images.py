from pathlib import Path

import numpy as np

from calibration.camera import Exposures
from specklekit.io import scenes
from specklekit.io.frames import holds_frames, read_frames

__all__ = ["holds_frames", "read_frames"]


def read_scenes(path: Path) -> list[Exposures]:
    return [Exposures(np.asarray(scene.frames), scene.bright, scene.dose) for scene in scenes.read_scenes(path)]
