"""``acquire``, ``info`` and ``export``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from specklekit.cli.console import Json, Resume, progress, say, show
from specklekit.cli.file_options import FORMATS, Decimal, Greys, Header, Separator, SkipRows, layout

if TYPE_CHECKING:
    from optics.backend import Backend
    from optics.rows import Rows

app = typer.Typer()

Series = Annotated[
    int | None, typer.Option(help="Repeat the simulated noise and the order of this series. [default: a new one]")
]
Shuffle = Annotated[
    bool, typer.Option("--shuffle", help="Expose in a random order, so that drift cannot follow the labels.")
]
Guard = Annotated[
    bool,
    typer.Option(
        help="Take spoiled frames again, and stop if the light or the medium is gone. Or record them as they are."
    ),
]
ProbeEvery = Annotated[
    int | None, typer.Option(help="Frames between drift probes; 0 is none. [default: 500 where the medium can move]")
]


def record_with_progress(
    backend: Backend,
    patterns: Rows,
    path: Path,
    resume: bool,
    *,
    series: int | None = None,
    shuffle: bool = False,
    guard: bool = True,
    probe_every: int | None = None,
) -> int:
    """`record`, with a progress bar, and with advice if it stops."""
    from devices.errors import DeviceError
    from devices.recording.recorder import record

    try:
        with progress(patterns.shape[0] if patterns.shape else 0) as update:
            return record(
                backend,
                patterns,
                path,
                resume=resume,
                series=series,
                shuffle=shuffle,
                guard=guard,
                probe_every=probe_every,
                progress=update,
            )
    except KeyboardInterrupt, SystemExit, DeviceError:
        if path.exists():
            say(f"Stopped. {path} keeps its frames: repeat the command with --resume to complete it.")
        raise


@app.command()
def acquire(
    setup: Annotated[Path, typer.Argument(help="A set-up file, or a recording to replay.")],
    patterns: Annotated[Path, typer.Argument(help=f"A table with a row for each, or {FORMATS}")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new recording, such as run.h5.")],
    resume: Resume = False,
    series: Series = None,
    shuffle: Shuffle = False,
    guard: Guard = True,
    probe_every: ProbeEvery = None,
    greys: Greys = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Show patterns, and record their frames to HDF5."""
    from devices.storage import require_folder_of
    from specklekit.io.patterns import read_patterns
    from specklekit.io.setup import open_backend

    require_folder_of(output)
    with open_backend(setup) as backend:
        shown = read_patterns(patterns, backend, layout(separator, decimal, skip_rows, header), greys=greys)
        record_with_progress(
            backend, shown, output, resume, series=series, shuffle=shuffle, guard=guard, probe_every=probe_every
        )
    summarise(output, as_json)


@app.command()
def info(
    recording: Annotated[Path, typer.Argument(help="A recording, finished or still being written.")],
    verify: Annotated[bool, typer.Option(help="Read every frame, to find the damaged and the spoiled.")] = True,
    as_json: Json = False,
) -> None:
    """Describe a recording, and check its frames. Exits with 1 if any is damaged or spoiled."""
    _require_recording(recording)
    if not summarise(recording, as_json, verify):
        raise typer.Exit(1)


@app.command()
def export(
    recording: Annotated[Path, typer.Argument(help="A recording.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new file: .h5, .tif or .npz.")],
    as_json: Json = False,
) -> None:
    """Write a recording as compressed HDF5, TIFF or .npz."""
    from specklekit.io.exports import export

    _require_recording(recording)
    count = export(recording, output)
    size = output.stat().st_size
    result = {"path": str(output), "count": count, "bytes": size}
    show(result, as_json, f"{output}: {count:,} frames, {size / 1e6:,.1f} MB")


def summarise(path: Path, as_json: bool, verify: bool = False) -> bool:
    """Print what a recording holds. Returns whether it is sound, as far as it was read."""
    from specklekit.io import run_summary

    found = run_summary.summarise(path, verify)
    if found.inspection and found.inspection.clipping.warning:
        say(f"warning: {found.inspection.clipping.warning}")
    show(found.summary(), as_json, str(path), found.table())
    return found.is_sound


def _require_recording(path: Path) -> None:
    from specklekit.io.kinds import Kind, require_kind

    require_kind(path, Kind.RECORDING)
