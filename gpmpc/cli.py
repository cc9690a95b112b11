"""The `gpmpc` command. It parses, calls and prints, and imports late so that `--help` is quick."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpmpc.errors import DataError, GpmpcError, SettingsError
from gpmpc.progress import progress_bar

if TYPE_CHECKING:
    import pandas as pd

MOST_DEFAULT_JOBS = 8

app = typer.Typer(
    help="Gaussian-process nonlinear model predictive control.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


_READING = "Reading the log"
Log = Annotated[Path, typer.Argument(help="A CSV, TSV or xlsx file with one signal in each column.")]
Outputs = Annotated[list[str] | None, typer.Option("--output", help="A signal to control; repeatable.")]
Inputs = Annotated[list[str] | None, typer.Option("--input", help="A signal that can be set; repeatable.")]
Disturbances = Annotated[
    list[str] | None, typer.Option("--disturbance", help="A signal that is only measured; repeatable.")
]
Time = Annotated[str | None, typer.Option(help="The column that tells the time.", rich_help_panel=_READING)]
Dayfirst = Annotated[
    bool | None, typer.Option("--dayfirst/--monthfirst", help="How to read 01/02.", rich_help_panel=_READING)
]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark.", rich_help_panel=_READING)]
Header = Annotated[
    int | None, typer.Option(help="The row that names the columns; 0 for none.", rich_help_panel=_READING)
]
Sheet = Annotated[str | None, typer.Option(help="A workbook's sheet.", rich_help_panel=_READING)]
Encoding = Annotated[str | None, typer.Option(help="The text's code page.", rich_help_panel=_READING)]


@app.command()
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
    _require_writable(out)
    with progress_bar(lines=True) as show:
        cores = min(os.cpu_count() or 1, MOST_DEFAULT_JOBS)
        results = run_study(settings, seeds=seeds, jobs=cores if jobs is None else jobs, progress=show)
        show("Writing the report", 0, 0)
        earlier = results.save(out)
    _conclude(str(results), out, "its tables and model.gpmpc", earlier)


@app.command()
def init(
    log: Log,
    out: Annotated[Path, typer.Option(help="The study file to write.")] = Path("study.toml"),
    outputs: Outputs = None,
    inputs: Inputs = None,
    disturbances: Disturbances = None,
    time: Time = None,
    dayfirst: Dayfirst = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> None:
    """Write a commented study file from a log's columns."""
    from gpmpc.study.starter import write_starter

    options = _given(time=time, dayfirst=dayfirst, decimal=decimal, header=header, sheet=sheet, encoding=encoding)
    roles = {"outputs": outputs or (), "inputs": inputs or (), "disturbances": disturbances or ()}
    write_starter(_read(log, options), log, out, **roles, read_options=options)
    typer.echo(f"Wrote {out}. Check its roles and objective, then: gpmpc run {out}")


@app.command()
def inspect(
    log: Log,
    outputs: Outputs = None,
    inputs: Inputs = None,
    time: Time = None,
    dayfirst: Dayfirst = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> None:
    """Show a log's signals, sampling, gaps and faults, and whether the inputs moved enough to learn from."""
    from gpmpc.data.inspection import inspect_log

    options = _given(time=time, dayfirst=dayfirst, decimal=decimal, header=header, sheet=sheet, encoding=encoding)
    typer.echo(inspect_log(_read(log, options), outputs=outputs or (), inputs=inputs or ()))


@app.command()
def fit(
    log: Log,
    outputs: Outputs = None,
    inputs: Inputs = None,
    disturbances: Disturbances = None,
    out: Annotated[Path, typer.Option(help="The folder for model.gpmpc and report.html.")] = Path("model"),
    holdout: Annotated[
        float, typer.Option(min=0, max=1, help="The last share of the rows, kept to validate on.")
    ] = 0.25,
    horizon: Annotated[int, typer.Option(help="How many steps ahead to validate.")] = 20,
    kind: Annotated[str | None, typer.Option(help="arx, lagged, linear or state-space. By default the best.")] = None,
    order: Annotated[int | None, typer.Option(help="The number of hidden states for each output.")] = None,
    lags: Annotated[int | None, typer.Option(help="How many past values a lagged model looks at.")] = None,
    dt: Annotated[float | None, typer.Option(help="Resample to this step, in seconds if the log has dates.")] = None,
    smoothing: Annotated[int | None, typer.Option(help="Fit on means over this many rows.")] = None,
    clean: Annotated[bool, typer.Option(help="Take spikes, codes and stuck readings as missing.")] = True,
    time: Time = None,
    dayfirst: Dayfirst = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> None:
    """Fit a dynamic model to a log, and write it with a report of how well it forecasts."""
    from gpmpc.study.modelling import Modelling

    table = _read(
        log, _given(time=time, dayfirst=dayfirst, decimal=decimal, header=header, sheet=sheet, encoding=encoding)
    )
    if not (outputs and inputs):
        raise SettingsError(f"Name at least one --output and one --input, from {', '.join(map(repr, table.columns))}.")
    _require_writable(out)
    options = _given(
        outputs=outputs,
        inputs=inputs,
        disturbances=disturbances,
        kind=kind,
        order=order,
        lags=lags,
        dt=dt,
        smoothing=smoothing,
        clean=clean,
    )
    with progress_bar(lines=True) as show:
        modelling = Modelling.run(table, options, holdout, horizon, show)
        show("Writing the report", 0, 0)
        earlier = modelling.save(out, log.name)
    errors = "\n".join([modelling.table().to_string(float_format="{:.3g}".format), *modelling.validation.warnings])
    _conclude(
        f"{modelling.model}\n\nRMSE in the {modelling.later_rows} later rows\n{errors}", out, "model.gpmpc", earlier
    )


@app.command()
def explain(
    source: Annotated[
        Path, typer.Argument(help="A log to fit a model to, or a saved model (.gpmpc) other than a hybrid.")
    ],
    outputs: Outputs = None,
    inputs: Inputs = None,
    disturbances: Disturbances = None,
    log: Annotated[Path | None, typer.Option(help="For a saved model: the log that it was fitted on.")] = None,
    static: Annotated[
        bool, typer.Option("--static", help="Fit a static GP of one output, not a dynamic model.")
    ] = False,
    horizon: Annotated[int, typer.Option(help="For how many steps a dynamic model's inputs are held.")] = 20,
    out: Annotated[Path, typer.Option(help="The folder for report.html and guidance.json.")] = Path("explanation"),
    time: Time = None,
    dayfirst: Dayfirst = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> None:
    """Report what moves a model's outputs, by Sobol indices and SHAP values, and write the guidance that follows."""
    from gpmpc.dynamics.loading import load
    from gpmpc.study.explaining import Explaining, model_of

    options = _given(time=time, dayfirst=dayfirst, decimal=decimal, header=header, sheet=sheet, encoding=encoding)
    saved = source.suffix.lower() == ".gpmpc"
    if (inputs or disturbances or static) if saved else log:
        raise SettingsError("--input, --disturbance and --static are for a log, and --log is for a saved model.")
    path = log if saved else source
    table = None if path is None else _read(path, options)
    _require_writable(out)
    with progress_bar(lines=True) as show:
        model = load(source) if saved or table is None else model_of(table, outputs, inputs, disturbances, static, show)
        show("Computing Sobol indices and SHAP values", 0, 0)
        explaining = Explaining.run(model, table, outputs, horizon)
        show("Writing the report", 0, 0)
        earlier = explaining.save(out, source.name)
    _conclude(str(explaining), out, "guidance.json and model.gpmpc", earlier)


def _given(**options: Any) -> dict[str, Any]:
    """The options that were set. `--header 0` stands for `header=False`."""
    return {
        name: False if (name, value) == ("header", 0) else value for name, value in options.items() if value is not None
    }


def _read(log: Path, options: dict[str, Any]) -> "pd.DataFrame":
    from gpmpc.data.tables import read_table

    try:
        return read_table(log, **options)
    except DataError as error:
        if re.search(r"(time|dayfirst|decimal|header|sheet|encoding)=", str(error)):
            error.args = (f"{error} Here that option is a flag; see --help.",)
        raise


def _require_writable(out: Path) -> None:
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SettingsError(f"Cannot write to {out}: {nearest} is not a writable folder. Choose another --out.")


def _conclude(summary: str, out: Path, others: str, earlier: Path | None) -> None:
    typer.echo(f"{summary}\n\nWrote {out / 'report.html'}, with {others} beside it.")
    if earlier:
        typer.echo(f"The results that were there are now in {earlier}.")


def main() -> None:
    """Run the command, and report a user's mistake without a traceback."""
    try:
        app()
    except (GpmpcError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
