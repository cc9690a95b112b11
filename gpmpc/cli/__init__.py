"""The `gpmpc` command. It parses, calls and prints, and imports late so that `--help` is quick."""

import io
import sys

import typer

from gpmpc.cli import models, rules, studies
from gpmpc.errors import GpmpcError

app = typer.Typer(
    help="Gaussian-process nonlinear model predictive control.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in studies.run, studies.init, models.inspect, models.fit, models.explain, rules.rules, rules.advise:
    app.command()(command)


def main() -> None:
    """Run the command, and report a user's mistake without a traceback."""
    # Windows gives a pipe or a file its code page, which lacks signs such as ≤.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app()
    except (GpmpcError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
