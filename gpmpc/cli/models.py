"""The commands that inspect a log, and fit and explain a model."""

from pathlib import Path
from typing import Annotated

import typer

from gpmpc.cli.shared import Disturbances, Inputs, Log, Outputs, Reader, conclude, given, reads_a_log, require_writable
from gpmpc.errors import SettingsError
from gpmpc.progress import progress_bar


@reads_a_log
def inspect(
    reader: Reader,
    log: Log,
    outputs: Outputs = None,
    inputs: Inputs = None,
    disturbances: Disturbances = None,
) -> None:
    """Show a log's signals, sampling, gaps and faults, and which effects of the inputs it supports."""
    from gpmpc.data.inspection import inspect_log

    typer.echo(
        inspect_log(reader.read(log), outputs=outputs or (), inputs=inputs or (), disturbances=disturbances or ())
    )


@reads_a_log
def fit(
    reader: Reader,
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
) -> None:
    """Fit a dynamic model to a log, and write it with a report of how well it forecasts."""
    from gpmpc.study.modelling import Modelling, required_roles

    table = reader.read(log)
    required_roles(table, outputs, inputs)
    require_writable(out)
    options = given(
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
    conclude(
        f"{modelling.model}\n\nRMSE in the {modelling.later_rows} later rows\n{errors}", out, "model.gpmpc", earlier
    )


@reads_a_log
def explain(
    reader: Reader,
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
) -> None:
    """Report what moves a model's outputs, by Sobol indices and SHAP values, and write the guidance that follows."""
    from gpmpc.dynamics.loading import load
    from gpmpc.study.explaining import Explaining, model_of

    saved = source.suffix.lower() == ".gpmpc"
    if (inputs or disturbances or static) if saved else log:
        raise SettingsError("--input, --disturbance and --static are for a log, and --log is for a saved model.")
    path = log if saved else source
    table = None if path is None else reader.read(path)
    require_writable(out)
    with progress_bar(lines=True) as show:
        model = load(source) if saved or table is None else model_of(table, outputs, inputs, disturbances, static, show)
        show("Computing Sobol indices and SHAP values", 0, 0)
        explaining = Explaining.run(model, table, outputs, horizon)
        show("Writing the report", 0, 0)
        earlier = explaining.save(out, source.name)
    conclude(str(explaining), out, "guidance.json and model.gpmpc", earlier)
