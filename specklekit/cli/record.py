"""``acquire``, ``info`` and ``export``."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from specklekit.cli.console import Decimal, Header, Json, Resume, Separator, SkipRows, layout, progress, say, show

if TYPE_CHECKING:
    from optics.backend import Backend
    from optics.rows import Rows

app = typer.Typer()


def record_with_progress(
    backend: "Backend",
    patterns: "Rows",
    path: Path,
    resume: bool,
    *,
    series: int | None = None,
    shuffle: bool = False,
    guard: bool = True,
    probe_every: int | None = None,
) -> int:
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
    except (KeyboardInterrupt, SystemExit, DeviceError):
        if path.exists():
            say(f"Stopped. {path} keeps its frames: repeat the command with --resume to complete it.")
        raise


@app.command()
def acquire(
    setup: Annotated[Path, typer.Argument(help="A set-up file, or a recording to replay.")],
    patterns: Annotated[Path, typer.Argument(help="An array file, a table with a row for each, or images.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new recording, such as run.h5.")],
    resume: Resume = False,
    series: Annotated[
        int | None, typer.Option(help="Repeat the simulated noise and the order of this series. [default: a new one]")
    ] = None,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Expose in a random order, so that drift cannot follow the labels.")
    ] = False,
    guard: Annotated[
        bool, typer.Option(help="Take spoiled frames again, and stop if the light or the medium is gone.")
    ] = True,
    probe_every: Annotated[
        int | None,
        typer.Option(help="Frames between drift probes; 0 is none. [default: 500 where the medium can move]"),
    ] = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    header: Header = None,
    as_json: Json = False,
) -> None:
    """Show patterns, and record their frames to HDF5."""
    from specklekit.io.inputs import read_patterns
    from specklekit.io.setup import open_backend

    with open_backend(setup) as backend:
        shown = read_patterns(patterns, backend, layout(separator, decimal, skip_rows, header))
        record_with_progress(
            backend, shown, output, resume, series=series, shuffle=shuffle, guard=guard, probe_every=probe_every
        )
    _summarise(output, as_json, verify=False)


@app.command()
def info(
    recording: Annotated[Path, typer.Argument(help="A recording, finished or still being written.")],
    verify: Annotated[bool, typer.Option(help="Check every frame against its checksum.")] = True,
    as_json: Json = False,
) -> None:
    """Describe a recording, and check its frames."""
    _summarise(recording, as_json, verify)


@app.command()
def export(
    recording: Annotated[Path, typer.Argument(help="A recording.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The new file: .h5, .tif or .npz.")],
    as_json: Json = False,
) -> None:
    """Write a recording as compressed HDF5, TIFF or .npz."""
    from specklekit.io.exports import export

    count, size = export(recording, output), output.stat().st_size
    show(
        {"path": str(output), "count": count, "bytes": size},
        as_json,
        f"{output}: {count:,} frames, {size / 1e6:,.1f} MB",
    )


def _summarise(path: Path, as_json: bool, verify: bool) -> None:
    from devices.recording.reader import Recording
    from optics.rows import block_rows, spread

    with Recording(path) as run:
        about, damaged = run.description, run.damaged().tolist() if verify else []
        sample = spread(run.frames, min(256, block_rows(about.pixels))) if run.count and not damaged else None
        result: dict[str, Any] = {"path": str(path), "count": run.count, "planned": run.planned}
        drift = None
        if len(run.probed) > 1:
            from calibration.drift import recorded_drift

            drift = recorded_drift(run)
    result |= {"complete": run.count == run.planned, "damaged": damaged if verify else None}
    depth = f"{about.bit_depth}-bit" if about.bit_depth else "ideal"
    rows = [
        ("frames", f"{run.count:,} of {run.planned:,}" + ("" if result["complete"] else " (unfinished)")),
        ("SLM", "{} x {}, {}".format(*about.input_shape, about.modulation)),
        ("camera", "{} x {}, {}, black level {:g}".format(*about.frame_shape, depth, about.black_level)),
        ("exposure", f"{about.exposure_s:g} s" if about.exposure_s else "none"),
        ("seed", f"{about.setup.get('seed', 'none')}, series {run.series}"),
    ]
    if sample is not None:
        clipped = float((sample >= about.saturation).mean()) if about.saturation else 0.0
        result |= {"mean_level": float(sample.mean(dtype=float)) - about.black_level, "saturated_fraction": clipped}
        rows.append(("light", f"mean {result['mean_level']:.4g} above black, {clipped:.2%} saturated"))
        if clipped > 0.01:
            say(f"warning: {clipped:.0%} of the values are saturated; shorten exposure_s, or leave it out")
    if drift:
        result["moved_from_frame"] = drift.moved_from_frame
        rows.append(("medium", drift.causes[0] if drift.causes else f"held still through {len(run.probed)} probes"))
    if verify:
        listed = ", ".join(map(str, damaged[:10])) + (", ..." if len(damaged) > 10 else "")
        rows.append(("checksums", f"FAILED for frame {listed}; --resume exposes it again" if damaged else "all hold"))
    show(
        result | dataclasses.asdict(about) | {"series": run.series, "versions": run.versions}, as_json, str(path), rows
    )
    if damaged:
        raise typer.Exit(1)
