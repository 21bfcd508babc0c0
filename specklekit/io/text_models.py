"""Text models on disk: a model's file, with the window as one more attribute."""

import os
from pathlib import Path

from devices.storage import create_hdf5, new_file
from specklekit.io.models import FORMAT_VERSION, read_model, write_model
from specklekit.io.stored import stored_result
from specklekit.learning.text.model import TextModel


def save_text_model(model: TextModel, path: str | os.PathLike[str]) -> None:
    """Write a text model to a new HDF5 file, which appears whole or not at all.

    Parameters
    ----------
    model
        The ``model`` of a `TextResult`.
    path
        A name that is free. No file is ever overwritten.
    """
    with new_file(Path(path)) as draft, create_hdf5(draft) as file:
        write_model(file, model.model)
        file.attrs.update(format_version=FORMAT_VERSION, text_model=model.window)


def load_text_model(path: str | os.PathLike[str]) -> TextModel:
    """Read a text model. This needs no PyTorch, even if the model was trained with it.

    Parameters
    ----------
    path
        A file that `save_text_model` or ``specklekit text --save`` wrote.

    Returns
    -------
    TextModel
    """
    with stored_result(Path(path), "text_model", FORMAT_VERSION) as file:
        return TextModel(int(file.attrs["text_model"]), read_model(file))
