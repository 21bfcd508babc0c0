"""``scorecard``."""

from pathlib import Path
from typing import Annotated

import typer

from specklekit.cli.console import Json, say, show

app = typer.Typer()

_SAY_EVERY = 20  # benches


@app.command()
def scorecard(
    sample: Annotated[int | None, typer.Option(min=1, help="Try only so many benches, drawn at random.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Draws the media, the random benches and the sample.")] = 0,
    out: Annotated[Path | None, typer.Option(help="Keep each result in this folder, and go on from it.")] = None,
    as_json: Json = False,
) -> None:
    """Run every check on simulated benches with known flaws, and count the wrong verdicts."""
    from specklekit.studies.scorecard import run_scorecard

    def progress(done: int, total: int) -> None:
        if done % _SAY_EVERY == 0 or done == total:
            say(f"{done} of {total} benches")

    card = run_scorecard(sample, seed, out, progress)
    table = card.table()
    legend = "The weakest strength at which each check fails. A ? marks a wrong first cause."
    right_causes = len(card.failures) - len(card.wrong_causes)
    totals = [
        (
            "benches",
            f"{card.count('single')} with one flaw, {card.count('pair')} with two, {card.count('healthy')} healthy",
        ),
        ("false passes", str(len(card.false_passes))),
        ("wrong figures", str(len(card.wrong_figures))),
        ("first cause right", f"{right_causes} of {len(card.failures)} failures on single flaws"),
        ("false alarms", f"{len(card.false_alarms)} of {card.count('healthy')} healthy benches"),
    ]
    mistakes = {
        "False pass": card.false_passes,
        "Wrong figure": card.wrong_figures,
        "Wrong cause": card.wrong_causes,
        "False alarm": card.false_alarms,
    }
    lines = [f"{kind} - {text}" for kind, texts in mistakes.items() for text in texts]
    caught = (legend, table) if len(table) > 1 else ()
    show(card.summary(), as_json, *caught, *lines, f"Scorecard {'passed' if card.passed else 'FAILED'}", totals)
    raise typer.Exit(0 if card.passed else 1)
