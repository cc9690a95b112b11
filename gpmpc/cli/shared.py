"""The options and the last words that commands share."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpmpc.errors import DataError, SettingsError

if TYPE_CHECKING:
    import pandas as pd

Log = Annotated[Path, typer.Argument(help="A CSV, TSV, xlsx, Parquet, .mat or .lvm file of signals over time.")]
Outputs = Annotated[list[str] | None, typer.Option("--output", help="A signal to control; repeatable.")]
Inputs = Annotated[list[str] | None, typer.Option("--input", help="A signal that can be set; repeatable.")]
Disturbances = Annotated[
    list[str] | None, typer.Option("--disturbance", help="A signal that is only measured; repeatable.")
]

_option = functools.partial(typer.Option, rich_help_panel="Reading the log")


@dataclass(frozen=True)
class Reader:
    """The options of `read_table`, as flags."""

    time: Annotated[str | None, _option(help="The column that tells the time.")] = None
    dayfirst: Annotated[bool | None, _option("--dayfirst/--monthfirst", help="How to read 01/02.")] = None
    year: Annotated[int | None, _option(help="The year of the oldest row, for dates that have none.")] = None
    decimal: Annotated[str | None, _option(help="The decimal mark.")] = None
    header: Annotated[int | None, _option(help="The row that names the columns; 0 for none.")] = None
    tag: Annotated[str | None, _option(help="The column that names the signals in a long table.")] = None
    sheet: Annotated[str | None, _option(help="A workbook's sheet, or a MATLAB file's struct or array.")] = None
    encoding: Annotated[str | None, _option(help="The text's code page.")] = None

    @property
    def options(self) -> dict[str, Any]:
        """Those that were set. `--header 0` stands for `header=False`."""
        return given(**vars(self)) | ({"header": False} if self.header == 0 else {})

    def read(self, log: Path) -> "pd.DataFrame":
        """The log's table."""
        from gpmpc.data.tables import read_table

        try:
            return read_table(log, **self.options)
        except DataError as error:
            if re.search(f"({'|'.join(vars(self))})=", str(error)):
                error.args = (f"{error} Here that option is a flag; see --help.",)
            raise


def reads_a_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of a `Reader`, in place of its first parameter."""
    flags, (_, *own) = inspect.signature(Reader).parameters, inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def with_flags(**options: Any) -> None:
        command(Reader(**{name: options.pop(name) for name in flags}), **options)

    parameters = [*own, *flags.values()]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def given(**options: Any) -> dict[str, Any]:
    """The options that were set."""
    return {name: value for name, value in options.items() if value is not None}


def require_writable(out: Path) -> None:
    """Refuse a folder now, and not once the work is done."""
    nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SettingsError(f"Cannot write to {out}: {nearest} is not a writable folder. Choose another --out.")


def conclude(summary: str, out: Path, others: str, earlier: Path | None) -> None:
    """Print the summary, and say what was written where."""
    typer.echo(f"{summary}\n\nWrote {out / 'report.html'}, with {others} beside it.")
    if earlier:
        typer.echo(f"The results that were there are now in {earlier}.")
