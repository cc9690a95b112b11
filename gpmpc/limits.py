"""The largest sizes that gpmpc takes. Past one it refuses at once, and does not run out of memory much later."""

from typing import NamedTuple

from gpmpc.errors import GpmpcError, SettingsError


class Limit(NamedTuple):
    """At most `most` of `what`."""

    most: int
    what: str
    remedy: str

    def require(self, size: int, error: type[GpmpcError] = SettingsError) -> None:
        """Refuse a larger size."""
        if size > self.most:
            raise error(f"{size:,} {self.what} are too many: the limit is {self.most:,}. {self.remedy}")


LOG_BYTES = Limit(1_000_000_000, "bytes in a log", "Export fewer signals, or a shorter time.")
MODEL_BYTES = Limit(2_000_000_000, "bytes in a model's file", "Fit with a smaller max_basis.")
SETTINGS_BYTES = Limit(100_000_000, "bytes in a file of settings, rules or records", "Check that it is the right file.")
ROWS = Limit(10_000_000, "rows", "Use a shorter time, or a longer step.")
COLUMNS = Limit(10_000, "columns", "Export fewer signals.")
CELLS = Limit(200_000_000, "cells", "Export fewer tags, or all at the same times.")
SIGNALS = Limit(100, "signals in a model", "Leave out those that matter least.")
MEMORY = Limit(200, "lags or states for a signal", "Choose a longer step with dt.")
DEAD_TIME = Limit(500, "steps of dead time", "Choose a longer step with dt.")
BASIS = Limit(10_000, "basis points", "Give a smaller max_basis.")
HORIZON = Limit(1000, "steps in a horizon", "Fit the model with a longer step.")
RESPONSE = Limit(10_000, "steps in a step response", "Ask for fewer, or fit the model with a longer step.")
STEPS = Limit(5_000_000, "steps in a run", "Make several shorter runs.")
RUNS = Limit(1_000_000, "runs in a study", "Use fewer seeds, or a smaller sweep.")
SWEEP = Limit(10_000, "points in a sweep", "Sweep fewer values.")
EVALUATIONS = Limit(20_000_000, "evaluations for Sobol indices", "Take fewer samples.")
