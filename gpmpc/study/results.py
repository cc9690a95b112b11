"""A study's results as tables, and reading them from their folder."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from gpmpc.arguments import checked
from gpmpc.data.documents import read_document
from gpmpc.data.files import PathLike
from gpmpc.errors import ArchiveError, require_known
from gpmpc.study.exports import read_csv
from gpmpc.study.folder import FORMAT, RECORD, VERSION, second_name, written_in

TRAJECTORIES = "trajectories.parquet"


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Each table has a `scenario` column, and one for each swept setting. A table with nothing to say is empty.

    Attributes:
        metrics: A row for each run.
        ranking: A row for each controller, the best first, with its paired `gap` from the best.
        comparisons: The paired difference of each two controllers, with its 95 % interval and a verdict.
        risks: By controller and constraint: the risk `asked`, and the rate `realised` with its 95 % interval.
        prices: The same for the first GP-NMPC at each of the study's `risks`, with the verdict's metric.
        failures: Each failed run's cause.
        tuning: Each tuned setting's value.
        learning_curve: The metrics by `rows` of data and `repeat`.
        record: The study, its seeds, the versions, and the hashes of the data and of the user's files.
    """

    metrics: pd.DataFrame
    ranking: pd.DataFrame
    comparisons: pd.DataFrame
    risks: pd.DataFrame
    prices: pd.DataFrame
    failures: pd.DataFrame
    tuning: pd.DataFrame
    learning_curve: pd.DataFrame
    record: dict[str, Any]
    folder: Path

    def trajectories(self, **labels: Any) -> pd.DataFrame:
        """A row for each step of the runs with these labels, such as `controller="pid", seed=0`, or of all."""
        require_known(labels, self._labels, "label")
        for name, value in labels.items():
            require_known([value], self.metrics[name].unique().tolist(), name)
        filters = [(name, "==", value) for name, value in labels.items()]
        path = self._trajectory_file()
        try:
            table = pd.read_parquet(path, filters=filters or None)
        except (ValueError, OSError) as error:
            raise ArchiveError(f"{path} is damaged ({error}). Copy it again, or run the study again.") from error
        return table.dropna(axis=1, how="all") if len(table) else table

    def __repr__(self) -> str:
        means = self.metrics.drop(columns="seed").groupby([*self._labels[1:-1], "controller"], sort=False).mean()
        return means.to_string(float_format="{:.4g}".format, max_rows=60)

    @property
    def _labels(self) -> list[str]:
        return list(self.metrics.columns[: list(self.metrics).index("seed") + 1])

    def _trajectory_file(self) -> Path:
        if not (path := self.folder / TRAJECTORIES).exists():
            raise ArchiveError(f"{self.folder} has no {TRAJECTORIES}. Run the study again to get one.")
        return path


TABLES = [each.name for each in fields(Results) if each.name not in ("record", "folder")]


@checked
def load_results(folder: PathLike) -> Results:
    """What `gpmpc run` or `save` wrote there. This runs no code from the files.

    Only the tables that `record.json` lists are read, or without that file, only `metrics.csv`.
    """
    folder = Path(folder).absolute()
    written = written_in(folder) or ["metrics.csv"]
    files = {name: file for name in TABLES for file in (f"{name}.csv", second_name(f"{name}.csv")) if file in written}
    if not (folder / files.get("metrics", "metrics.csv")).is_file():
        raise ArchiveError(f"{folder} has no metrics.csv. Give the folder that `gpmpc run` wrote to.")
    try:
        record = read_document(folder / RECORD, FORMAT, VERSION) if (folder / RECORD).exists() else {}
        tables = {name: pd.DataFrame() for name in TABLES}
        tables |= {name: read_csv(folder / file) for name, file in files.items() if (folder / file).exists()}
        require_known(["controller", "scenario", "seed"], tables["metrics"].columns, "column")
        for name, rows in record.get("rows", {}).items():
            if len(tables.get(name, ())) != rows:
                raise ValueError(f"{name}.csv has {len(tables.get(name, ()))} rows of {rows}. Copy it again")
    except (ValueError, AttributeError, TypeError) as error:
        raise ArchiveError(f"Cannot read the results in {folder}: {error}") from error
    return Results(**tables, record=record, folder=folder)
