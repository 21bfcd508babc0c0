"""Text as the 27 symbols of text8: 0 is the space, and 1 to 26 are the letters."""

import os
import unicodedata
import zipfile
import zlib
from pathlib import Path

import numpy as np

from optics.rows import Array

ALPHABET = 27
MAX_CORPUS_BYTES = 2**30

_DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
_SYMBOLS = bytes(byte - 96 if 97 <= byte <= 122 else 0 for byte in range(256))
# Latin letters that Unicode does not split into a plain letter and an accent.
_UNSPLIT = dict(
    zip("æœøłđðþ\N{LATIN SMALL LETTER DOTLESS I}", ["ae", "oe", "o", "l", "d", "d", "th", "i"], strict=True)
)


def to_symbols(text: str) -> Array:
    """Lower the case, drop accents, spell out digits, and turn each run of anything else into one space."""
    if not text.isascii():
        text = unicodedata.normalize("NFKD", text).casefold()
        marks = [mark for mark in set(text) if unicodedata.category(mark) in ("Mn", "Cf")]
        for old, new in (_UNSPLIT | dict.fromkeys(marks, "")).items():
            text = text.replace(old, new)
    letters = text.encode("ascii", "replace").lower()
    for digit, name in enumerate(_DIGITS):
        letters = letters.replace(b"%d" % digit, f" {name} ".encode())
    symbols = np.frombuffer(letters.translate(_SYMBOLS), np.uint8)
    keep = symbols != 0
    keep[1:] |= symbols[:-1] != 0
    keep[:1] = True  # text8 opens with a space, and its slices count it
    return symbols if keep.all() else symbols[keep]


def read_corpus(path: str | os.PathLike[str]) -> Array:
    """The symbols of a UTF-8 text file, or of the one file in a zip archive."""
    path = Path(path)
    try:
        text = _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (see byte {error.start}): save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} is not UTF-8 text (it holds zero bytes): save it as UTF-8")
    return to_symbols(text)


def _read_bytes(path: Path) -> bytes:
    def check(size: int) -> None:
        if size > MAX_CORPUS_BYTES:
            raise ValueError(f"{path} holds {size:,} bytes of text; the limit is {MAX_CORPUS_BYTES:,}")

    if not zipfile.is_zipfile(path) and path.suffix.lower() != ".zip":
        check(path.stat().st_size)
        return path.read_bytes()
    try:
        with zipfile.ZipFile(path) as archive:
            files = [f for f in archive.infolist() if not f.is_dir() and not Path(f.filename).name.startswith(".")]
            if len(files) != 1:
                raise ValueError(f"{path} must hold one text file, but holds {len(files)}")
            check(files[0].file_size)
            with archive.open(files[0]) as file:
                return file.read(files[0].file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be unzipped: {error}") from None


def python_manual() -> Array:
    """The language reference that ships with Python. Its topics overlap, so each paragraph is taken once."""
    from pydoc_data.topics import topics

    paragraphs = dict.fromkeys(" ".join(part.split()) for name in sorted(topics) for part in topics[name].split("\n\n"))
    prose = [paragraph for paragraph in paragraphs if paragraph.endswith(".")]
    return to_symbols(" ".join(prose[i] for i in np.random.default_rng(0).permutation(len(prose))))
