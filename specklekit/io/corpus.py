"""Text as the 27 symbols of text8: 0 is the space, and 1 to 26 are the letters."""

import codecs
import functools
import os
import string
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from optics.rows import Array

LETTERS = " " + string.ascii_lowercase
ALPHABET = len(LETTERS)
MAX_CORPUS_BYTES = 2**30

_PIECE_BYTES = 2**22
_MOST_FOREIGN = 0.2  # of the letters. Quotations and formulas stay far below it
_DIGITS = "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"
_SYMBOL_OF_BYTE = bytes(max(LETTERS.find(chr(byte)), 0) for byte in range(256))
# Latin letters that Unicode does not split into a plain letter and an accent.
_UNSPLIT = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "\u0131": "i"}


def to_symbols(text: str) -> Array:
    """Reduce text to 27 symbols: lower the case, drop accents, spell out digits, and make all else one space.

    Parameters
    ----------
    text
        In the Latin alphabet. If over a fifth of its letters are of another, it is refused.

    Returns
    -------
    ndarray
        uint8, with 0 for the space and 1 to 26 for the letters.

    Examples
    --------
    >>> import specklekit as sk
    >>> sk.to_symbols("Café, 1").tolist()
    [3, 1, 6, 5, 0, 15, 14, 5, 0]
    """
    return _reduced([text], "the text")


def to_text(symbols: Iterable[int]) -> str:
    return "".join(LETTERS[symbol] for symbol in symbols)


def read_corpus(path: str | os.PathLike[str]) -> Array:
    """Read a text file as `to_symbols` would reduce it, in about one byte of memory a symbol.

    Parameters
    ----------
    path
        UTF-8 text of up to 1 GiB, or a zip archive that holds one such file.

    Returns
    -------
    ndarray
        uint8 symbols.
    """
    path = Path(path)
    try:
        with ExitStack() as opened:
            return _reduced(_pieces(_open(path, opened), path), str(path))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}): save it as UTF-8") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be unzipped: {error}") from None


def _open(path: Path, opened: ExitStack) -> IO[bytes]:
    if not zipfile.is_zipfile(path) and path.suffix.lower() != ".zip":
        _check_size(path.stat().st_size, path)
        return opened.enter_context(path.open("rb"))
    archive = opened.enter_context(zipfile.ZipFile(path))
    files = [file for file in archive.infolist() if not file.is_dir() and not Path(file.filename).name.startswith(".")]
    if len(files) != 1:
        raise ValueError(f"{path} must hold one text file, but holds {len(files)}")
    _check_size(files[0].file_size, path)
    return opened.enter_context(archive.open(files[0]))


def _check_size(size: int, path: Path) -> None:
    if size > MAX_CORPUS_BYTES:
        raise ValueError(f"{path} holds {size:,} bytes of text; the limit is {MAX_CORPUS_BYTES:,}")


def _pieces(file: IO[bytes], path: Path) -> Iterator[str]:
    chunks = iter(functools.partial(file.read, _PIECE_BYTES), b"")
    for piece in codecs.iterdecode(chunks, "utf-8-sig"):
        if "\0" in piece:
            raise ValueError(f"{path} is not UTF-8 text (it holds zero bytes): save it as UTF-8")
        yield piece


def _reduced(pieces: Iterable[str], source: str) -> Array:
    symbols = bytearray()
    latin = foreign = 0
    for piece in pieces:
        if not piece.isascii():
            piece = _without_accents(piece)
            foreign += sum(piece.count(letter) for letter in set(piece) if letter.isalpha() and not letter.isascii())
        letters = piece.encode("ascii", "replace").lower()
        latin += len(letters) - letters.translate(_SYMBOL_OF_BYTE).count(0)
        for digit, name in enumerate(_DIGITS):
            letters = letters.replace(b"%d" % digit, f" {name} ".encode())
        follows_a_space = symbols.endswith(b"\0")
        symbols += _with_single_spaces(letters.translate(_SYMBOL_OF_BYTE), follows_a_space).data
    if foreign > _MOST_FOREIGN * (latin + foreign):
        raise ValueError(
            f"{source} is not in the Latin alphabet: {foreign / (latin + foreign):.0%} of its letters are outside "
            "a to z, and would be lost. Transliterate it first"
        )
    return np.frombuffer(symbols, np.uint8)


def _without_accents(text: str) -> str:
    text = unicodedata.normalize("NFKD", text).casefold()
    marks = [mark for mark in set(text) if unicodedata.category(mark) in ("Mn", "Cf")]
    for old, new in (_UNSPLIT | dict.fromkeys(marks, "")).items():
        text = text.replace(old, new)
    return text


def _with_single_spaces(piece: bytes, follows_a_space: bool) -> Array:
    """A space at the very start stays: text8 opens with one, and its slices count it."""
    symbols = np.frombuffer(piece, np.uint8)
    is_letter = symbols != 0
    follows_a_letter = np.concatenate([[not follows_a_space], is_letter])[:-1]
    return np.asarray(symbols[is_letter | follows_a_letter])


def python_manual() -> Array:
    """The language reference that ships with Python. Its topics overlap, so each paragraph is taken once."""
    from pydoc_data.topics import topics

    paragraphs = [" ".join(part.split()) for name in sorted(topics) for part in topics[name].split("\n\n")]
    prose = [paragraph for paragraph in dict.fromkeys(paragraphs) if paragraph.endswith(".")]
    order = np.random.default_rng(0).permutation(len(prose))
    return to_symbols(" ".join(prose[number] for number in order))
