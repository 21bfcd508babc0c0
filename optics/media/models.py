"""The models that ``medium.model`` can name."""

import inspect
from collections.abc import Mapping
from typing import Any

from optics.media.gaussian import GaussianSettings
from optics.media.measured import MeasuredSettings
from optics.media.screens import ScreensSettings
from optics.media.settings import MediumSettings
from optics.registry import Registry

MEDIA = Registry[type[MediumSettings]](
    "model",
    {"gaussian": GaussianSettings, "screens": ScreensSettings, "measured": MeasuredSettings},
)


def register_medium(name: str, settings: type[MediumSettings]) -> None:
    """Make a medium of your own available to set-ups, as ``medium.model = name``.

    Parameters
    ----------
    name
        The name of the model, in any letter case.
    settings
        A subclass of `MediumSettings`. Its fields are the model's own keys, and its ``build`` gives the `Medium`.

    Examples
    --------
    >>> import numpy as np
    >>> import specklekit as sk
    >>> class Lens(sk.MediumSettings):
    ...     def build(self, layout):
    ...         return sk.MatrixMedium(np.fft.fft(np.eye(layout.pixels, layout.segments), axis=0))
    >>> sk.register_medium("lens", Lens)
    >>> camera = {"driver": "ideal", "shape": [1, 4]}
    >>> backend = sk.open_backend({"slm": {"shape": [1, 4]}, "medium": {"model": "lens"}, "camera": camera})
    >>> backend.acquire(np.ones((1, 1, 4))).round().tolist()
    [[[16.0, 0.0, 0.0, 0.0]]]
    """
    if not (inspect.isclass(settings) and issubclass(settings, MediumSettings)) or inspect.isabstract(settings):
        raise ValueError(f"the medium {name!r} must be a subclass of MediumSettings that has a build method")
    MEDIA.add(name, settings)


def medium_settings(section: Mapping[str, Any]) -> MediumSettings:
    """The checked keys of a [medium] section. A key of another model is passed over only at its default."""
    name = section.get("model", "gaussian")
    if not isinstance(name, str):
        raise ValueError(f"model must be a name in quotes, not {name!r:.60}")
    model = MEDIA[name]
    keys = {**section, "model": name.lower()}
    if "precision" not in model.model_fields:  # every resolved set-up has it, and it changes no physics
        keys.pop("precision", None)
    for other_name, other in MEDIA.built_in.items():
        for key in (keys.keys() & other.model_fields.keys()) - model.model_fields.keys():
            if keys.pop(key) not in (None, other.model_fields[key].default):
                raise ValueError(f"{key} is for the {other_name} model, not for {name.lower()}")
    return model.model_validate(keys)
