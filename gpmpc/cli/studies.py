"""The commands that start and run a study."""

import os
from pathlib import Path
from typing import Annotated

import typer

from gpmpc.cli.shared import Disturbances, Inputs, Log, Outputs, Reader, conclude, reads_a_log, require_writable
from gpmpc.progress import progress_bar

MOST_DEFAULT_JOBS = 8


def run(
    study: Annotated[str, typer.Argument(help="A TOML study file, or a plant's name such as flotation.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html and metrics.csv.")] = Path("results"),
    seeds: Annotated[int | None, typer.Option(help="How many seeds, in place of the study's number.")] = None,
    jobs: Annotated[int | None, typer.Option(help="How many processes. By default one per core, up to 8.")] = None,
) -> None:
    """Fit a model, compare controllers in closed loop, and write a report."""
    from gpmpc.study.file import read_study
    from gpmpc.study.runner import run_study

    settings = read_study(study)
    require_writable(out)
    with progress_bar(lines=True) as show:
        cores = min(os.cpu_count() or 1, MOST_DEFAULT_JOBS)
        results = run_study(settings, seeds=seeds, jobs=cores if jobs is None else jobs, progress=show)
        show("Writing the report", 0, 0)
        earlier = results.save(out)
    conclude(str(results), out, "its tables and model.gpmpc", earlier)


@reads_a_log
def init(
    reader: Reader,
    log: Log,
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.toml"),
    outputs: Outputs = None,
    inputs: Inputs = None,
    disturbances: Disturbances = None,
) -> None:
    """Write a commented study file from a log's columns."""
    from gpmpc.study.starter import write_starter

    roles = {"outputs": outputs or (), "inputs": inputs or (), "disturbances": disturbances or ()}
    write_starter(reader.read(log), log, out, **roles, read_options=reader.options)
    typer.echo(f"Wrote {out}. Check its roles and objective, then: gpmpc run {out}")
