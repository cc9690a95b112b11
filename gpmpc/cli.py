"""The `gpmpc` command. It parses, calls and prints, and imports late so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpmpc.errors import GpmpcError, SettingsError

MOST_DEFAULT_JOBS = 8

app = typer.Typer(
    help="Gaussian-process nonlinear model predictive control.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
def run(
    study: Annotated[str, typer.Argument(help="A TOML study file, or a plant's name such as flotation.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html and metrics.csv.")] = Path("results"),
    seeds: Annotated[int | None, typer.Option(help="How many seeds, in place of the study's number.")] = None,
    jobs: Annotated[int | None, typer.Option(help="How many processes. By default one per core, up to 8.")] = None,
) -> None:
    """Fit a model, compare controllers in closed loop, and write a report."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from gpmpc.study.file import read_study
    from gpmpc.study.runner import run_study

    settings = read_study(study)
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SettingsError(f"Cannot write to {out}: {nearest} is not a writable folder. Choose another --out.")

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def show(activity: str, done: int, total: int) -> None:
            bar.update(task, description=activity, completed=done, total=total or None)
            if not console.is_terminal:
                typer.echo(f"{activity} ({done}/{total})" if done else activity, err=True)

        cores = min(os.cpu_count() or 1, MOST_DEFAULT_JOBS)
        results = run_study(settings, seeds=seeds, jobs=cores if jobs is None else jobs, progress=show)
        show("Writing the report", 0, 0)
        earlier = results.save(out)

    typer.echo(f"{results}\n\nWrote {out / 'report.html'}, with metrics.csv and model.gpmpc beside it.")
    if earlier:
        typer.echo(f"The results that were there are now in {earlier}.")


@app.command()
def init(
    log: Annotated[Path, typer.Argument(help="A CSV, TSV or xlsx file with one signal in each column.")],
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.toml"),
    outputs: Annotated[list[str] | None, typer.Option("--output", help="A signal to control; repeatable.")] = None,
    inputs: Annotated[list[str] | None, typer.Option("--input", help="A signal that can be set; repeatable.")] = None,
    disturbances: Annotated[
        list[str] | None, typer.Option("--disturbance", help="A signal that is only measured; repeatable.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The column that tells the time.")] = None,
    dayfirst: Annotated[bool | None, typer.Option("--dayfirst/--monthfirst", help="How to read 01/02.")] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark.")] = None,
    header: Annotated[int | None, typer.Option(help="The row that names the columns; 0 for none.")] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet.")] = None,
    encoding: Annotated[str | None, typer.Option(help="The text's code page.")] = None,
) -> None:
    """Write a commented study file from a log's columns."""
    from gpmpc.study.starter import write_starter

    options = {
        "time": time,
        "dayfirst": dayfirst,
        "decimal": decimal,
        "header": False if header == 0 else header,
        "sheet": sheet,
        "encoding": encoding,
    }
    write_starter(
        log,
        out,
        outputs=outputs or (),
        inputs=inputs or (),
        disturbances=disturbances or (),
        read_options={name: value for name, value in options.items() if value is not None},
    )
    typer.echo(f"Wrote {out}. Check its roles and objective, then: gpmpc run {out}")


def main() -> None:
    """Run the command, and report a user's mistake without a traceback."""
    try:
        app()
    except (GpmpcError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
