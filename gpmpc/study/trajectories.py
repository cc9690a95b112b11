"""Joining the runs' trajectories into one Parquet file, with few of them in memory at a time."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpmpc.study.execution.outcome import trajectory_in

GROUP_ROWS, GROUP_RUNS = 50_000, 200


def join_trajectories(labels: pd.DataFrame, files: Sequence[Path], path: Path) -> None:
    """Each file's rows follow its row of `labels`. A column that a run lacks is missing there."""
    mixed = {name: str for name, values in labels.items() if values.dtype == object}
    tags = pa.Table.from_pandas(labels.astype(mixed), preserve_index=False).replace_schema_metadata()
    schema = pa.schema([])
    for file in files:
        schema = pa.unify_schemas([schema, pq.read_schema(file).remove_metadata()], promote_options="permissive")
    # A signal may have the name of a label.
    names = [*tags.column_names, *(f"signal_{name}" if name in labels else name for name in schema.names)]
    whole = pa.schema(zip(names, [*tags.schema.types, *schema.types], strict=True))
    with pq.ParquetWriter(path, whole, compression="zstd") as writer:
        waiting: dict[int, pa.Table] = {}
        for at, file in enumerate(files):
            waiting[at] = trajectory_in(file)
            lengths = list(map(len, waiting.values()))
            if sum(lengths) >= GROUP_ROWS or len(waiting) >= GROUP_RUNS or at == len(files) - 1:
                steps = pa.concat_tables([schema.empty_table(), *waiting.values()], promote_options="permissive")
                own = tags.take(np.repeat(list(waiting), lengths))
                writer.write_table(pa.table([*own.columns, *steps.columns], schema=whole))
                waiting = {}
