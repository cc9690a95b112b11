"""The commands that start and run a study."""

from pathlib import Path
from typing import Annotated

import typer

from gpmpc.cli.shared import Disturbances, Inputs, Log, Outputs, Reader, conclude, reads_a_log, require_writable
from gpmpc.errors import SettingsError
from gpmpc.progress import progress_bar

MOST_DEFAULT_JOBS = 8


def run(
    study: Annotated[str, typer.Argument(help="A TOML study file, or a plant's name such as flotation.")],
    out: Annotated[Path, typer.Option(help="The folder for report.html, the tables and the cache.")] = Path("results"),
    seeds: Annotated[int | None, typer.Option(help="How many seeds, in place of the study's number.")] = None,
    jobs: Annotated[int | None, typer.Option(help="How many processes. By default one per core, up to 8.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, to run on its cluster.")] = None,
    reuse: Annotated[
        bool | None,
        typer.Option(help="Take the runs of your own code from the last study. By default, only to resume it."),
    ] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Make the runs that failed again.")] = False,
) -> None:
    """Fit a model, compare controllers in closed loop, and write a report. Run it again to resume."""
    from loky import cpu_count

    from gpmpc.study.file import read_study
    from gpmpc.study.runner import running_study

    settings = read_study(study)
    if jobs is not None and scheduler:
        raise SettingsError("--jobs is for this machine, and a cluster has its own workers. Give one of the two.")
    require_writable(out)
    try:
        with (
            progress_bar(lines=True) as show,
            running_study(
                settings,
                seeds=seeds,
                jobs=min(cpu_count(), MOST_DEFAULT_JOBS) if jobs is None else jobs,
                scheduler=scheduler,
                cache=out / "cache",
                reuse=reuse,
                retry_failed=retry_failed,
                progress=show,
            ) as results,
        ):
            show("Writing the report", 0, 0)
            earlier = results.save(out)
    except KeyboardInterrupt:
        typer.echo("Stopped. The finished runs are kept, and the same command goes on from there.", err=True)
        raise
    conclude(results.summary(), out, "its tables, figures and trajectories", earlier)
    if results.metrics["failed"].all():
        raise typer.Exit(1)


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
