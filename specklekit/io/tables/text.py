"""The text of a table, from a text file, a gzipped one, or a sheet of a workbook."""

import gzip
import zipfile
from pathlib import Path

from charset_normalizer import from_bytes

from specklekit.io.address import Address, fold

MAX_BYTES = 2**30
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(file: Path) -> str:
    """With every line ending in a line feed."""
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    _check_size(file.stat().st_size)
    content = bytearray()
    with opener(file, "rb") as handle:
        while piece := handle.read(2**24):
            content += piece
            _check_size(len(content))
    # A table has too few words to judge a language by, so the sample is one byte: the first encoding that fits wins.
    found = from_bytes(content, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    text = None if found is None else str(found)
    if text is None or "\0" in text:
        raise ValueError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_sheet(address: Address) -> tuple[str, str | None]:
    """A sheet as text with tabs, and what is left of ``SHEET``, ``COLUMN`` or ``SHEET/COLUMN`` to name a column."""
    import pandas as pd

    with zipfile.ZipFile(address.file) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    sheets = pd.read_excel(address.file, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl")
    sheet_name, _, column = (address.name or "").partition("/")
    chosen = [name for name in sheets if fold(name) == fold(sheet_name)]
    if not chosen:
        column = address.name or ""
        chosen = [name for name in sheets if not sheets[name].empty]
    if len(chosen) > 1:
        raise ValueError(f"it has the sheets {', '.join(chosen)}; name one, as in {address.file}:{chosen[0]}")
    if not chosen:
        raise ValueError("it is empty")
    return sheets[chosen[0]].to_csv(sep="\t", header=False, index=False, lineterminator="\n"), column or None


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError("it is over 1 GiB; save it as .npy, which has no limit")
