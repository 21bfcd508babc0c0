"""What kind of file this is, so that every command can call a file of the wrong kind by its name."""

import re
from enum import Enum
from pathlib import Path

import h5py

from specklekit.io.address import Location, locate, reading

ARRAY_SUFFIXES = ".npy", ".npz", ".mat"
TIFF_SUFFIXES = ".tif", ".tiff"
IMAGE_SUFFIXES = *TIFF_SUFFIXES, ".png", ".bmp", ".jpg", ".jpeg"
WORKBOOK_SUFFIXES = ".xlsx", ".xlsm"
_OPENING_BYTES = 4096


class Kind(Enum):
    """Each value completes the sentence "This file is ..."."""

    RECORDING = "a recording"
    MODEL = "a model"
    TEXT_MODEL = "a text model"
    FORECASTER = "a forecaster"
    CALIBRATION = "a calibration"
    SETUP = "a set-up file"
    SWEEP = "a sweep file"
    TABLE = "a table"
    ARRAY = "a file of arrays"
    IMAGE = "an image"
    FOLDER = "a folder"
    EMVA = "an EMVA 1288 descriptor"
    TEXT = "a text file"
    JSON = "a JSON file"
    PICKLE = "a Python pickle, which is never opened since it can run code"
    OTHER_SPREADSHEET = "a spreadsheet in another format than .xlsx"
    PARQUET = "a Parquet or Feather table"
    ARCHIVE = "an archive that has not been unpacked"
    VIDEO = "a video"
    DOCUMENT = "a document"


ARRAYS_AND_IMAGES = Kind.ARRAY, Kind.IMAGE, Kind.FOLDER
TABLES = Kind.TABLE, Kind.TEXT
"""Text under a name that says nothing may be a table."""

_SUFFIXES = {
    Kind.ARRAY: ARRAY_SUFFIXES,
    Kind.IMAGE: IMAGE_SUFFIXES,
    Kind.TABLE: (".csv", ".tsv", *WORKBOOK_SUFFIXES),
    Kind.JSON: (".json",),
    Kind.PICKLE: (".pkl", ".pickle", ".joblib", ".pt", ".pth"),
    Kind.OTHER_SPREADSHEET: (".xls", ".xlsb", ".ods", ".numbers"),
    Kind.PARQUET: (".parquet", ".feather"),
    Kind.ARCHIVE: (".zip", ".tar", ".tgz", ".7z", ".rar"),
    Kind.VIDEO: (".avi", ".mp4", ".mov", ".mkv"),
    Kind.DOCUMENT: (".pdf", ".docx", ".html"),
}
_OPENINGS = {
    Kind.ARRAY: rb"\A\x93NUMPY",
    Kind.IMAGE: rb"\A\x89PNG",
    Kind.EMVA: rb"(?ms)^n[ \t]+\d+[ \t]+\d+[ \t]+\d+\s.*^i[ \t]",
    Kind.SETUP: rb"(?m)^\[(slm|camera|medium)\]",
}
# Each of our own HDF5 files has one of these root attributes beside its format version.
MARKS = {
    "patterns_crc32": Kind.RECORDING,
    "calibration": Kind.CALIBRATION,
    "text_model": Kind.TEXT_MODEL,  # these two hold a model, and so have its mark as well
    "forecaster": Kind.FORECASTER,
    "model": Kind.MODEL,
}


def kind_of(location: Location) -> Kind:
    """By its content where that is quick to tell, and otherwise by its suffix."""
    file = locate(location).file
    if file.is_dir():
        return Kind.FOLDER
    if h5py.is_hdf5(file):
        return _hdf5_kind(file)
    suffix = file.suffix.lower()
    for kind, suffixes in _SUFFIXES.items():
        if suffix in suffixes:
            return kind
    with reading(file, "a file"), file.open("rb") as handle:
        opening = handle.read(_OPENING_BYTES)
    if suffix == ".toml":
        return Kind.SWEEP if re.search(rb"(?m)^\[(job|grid)[].]", opening) else Kind.SETUP
    for kind, pattern in _OPENINGS.items():
        if re.search(pattern, opening):
            return kind
    return Kind.TABLE if suffix == ".gz" else Kind.TEXT


def _hdf5_kind(file: Path) -> Kind:
    # Through a file object HDF5 takes no lock, so a recording that is being written can be looked at.
    with reading(file, "HDF5"), file.open("rb") as handle, h5py.File(handle, "r") as content:
        marks = set(content.attrs)
    for mark, kind in MARKS.items():
        if {mark, "format_version"} <= marks:
            return kind
    return Kind.ARRAY


def require_kind(location: Location, *kinds: Kind, needed: str | None = None) -> Kind:
    """The file's kind, which must be one of ``kinds``. ``needed`` words them for the message."""
    kind = kind_of(location)
    if kind in kinds:
        return kind
    needed = needed or " or ".join(wanted.value for wanted in kinds)
    advice = ""
    if Kind.RECORDING in kinds and kind in ARRAYS_AND_IMAGES:
        advice = "; `specklekit import PATTERNS FRAMES` makes a recording of your own files"
    raise ValueError(f"{locate(location).file} is {kind.value}, and this needs {needed}{advice}")
