"""What is kept of one run, as one Parquet file: its trajectory, with all else in the file's metadata."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gpmpc.simulation.run import Run
from gpmpc.study.rates import batched

KEY, TIME = b"gpmpc", "time"


@dataclass(frozen=True, slots=True)
class Outcome:
    """A failed run has no metrics.

    Attributes:
        batches: Each constraint's `batched` crossings.
        failure: Why it failed, in a line.
        detail: Where it was then.
        timeout: For a run that hung, how long it was given.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    batches: Any = field(default_factory=list)
    failure: str = ""
    detail: str = ""
    timeout: float | None = None

    @classmethod
    def of(cls, run: Run) -> "Outcome":
        """A run that a trip cut short must not be scored on its good part."""
        if run.failure:
            return cls(failure=run.failure, detail=f"The plant stopped at step {len(run.frame)}.")
        return cls(run.metrics, [batched(run.crossings(each)) for each in run.constraints])

    def file(self, trajectory: pd.DataFrame | None = None) -> bytes:
        """The file's content."""
        table = (
            pa.table({}) if trajectory is None else pa.Table.from_pandas(trajectory.reset_index(names=TIME), nthreads=1)
        )
        content = pa.BufferOutputStream()
        table = table.replace_schema_metadata({KEY: json.dumps(asdict(self))})
        pq.write_table(table, content, write_statistics=False, use_dictionary=["status"])
        return content.getvalue().to_pybytes()

    @classmethod
    def read(cls, path: Path) -> "Outcome":
        """Without the trajectory."""
        content = json.loads(pq.read_metadata(path).metadata[KEY])
        return cls(**content | {"batches": np.array(content["batches"], dtype=np.int32)})


def trajectory_in(path: Path) -> pa.Table:
    """It has no columns if the run left none."""
    return pq.ParquetFile(path).read(use_threads=False).replace_schema_metadata()
