"""``calibrate``. A check with options of its own has a file here. One from a plug-in gets a plain command."""

from typing import Any

import typer
from typer.core import TyperGroup

from specklekit.checks import added_checks
from specklekit.cli.calibrate import added, everything, focus, frames, greys, matrix, rank


class _WithAddedChecks(TyperGroup):
    """Asks for the plug-ins' checks only when our own commands do not suffice."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [*super().list_commands(ctx), *added_checks()]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if ours := super().get_command(ctx, cmd_name):
            return ours
        check = added_checks().get(cmd_name.lower())
        return None if check is None else added.command_for(check)


app = typer.Typer(
    cls=_WithAddedChecks,
    help="Check a set-up, a recording, or frames that you have.",
    no_args_is_help=True,
)
app.command()(rank.rank)
app.command()(frames.camera)
app.command()(frames.speckle)
app.command()(frames.drift)
app.command()(greys.greys)
app.command()(matrix.matrix)
app.command()(focus.focus)
app.command("all")(everything.everything)
