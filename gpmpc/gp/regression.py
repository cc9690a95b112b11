"""A static GP on named signals."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import casadi as ca
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from gpmpc.arguments import checked
from gpmpc.data.archive import Tree, write_archive
from gpmpc.data.files import PathLike
from gpmpc.data.signals import Signals, distinct_names, signal_values
from gpmpc.errors import DataError, SettingsError, require_count
from gpmpc.gp.conditioning import condition_compressed, condition_exactly
from gpmpc.gp.kernels import parse_kernel
from gpmpc.gp.posterior import NOISE_FLOOR, Posterior
from gpmpc.limits import BASIS, SIGNALS
from gpmpc.symbolic import Array

_PREDICTED = pd.Index(["mean", "std", "latent_std"])


@dataclass(frozen=True, eq=False, repr=False)
class GP:
    """A fitted GP from `inputs` to one `target`, in physical units. It is immutable."""

    inputs: Signals
    target: Signals
    posterior: Posterior

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """For each row: `mean`, `std` of a new reading, and `latent_std`, which leaves the noise out."""
        points = self.inputs.scale(signal_values(frame, self.inputs.names))
        table = np.empty((len(points), 3))
        # Blocks of this size keep the covariances in the processor's cache.
        block = max(256, 2**15 // len(self.posterior.basis))
        for start in range(0, len(points), block):
            mean, variance = self.posterior.moments(points[start : start + block].T)
            rows = [mean, np.sqrt(variance + self.posterior.noise), np.sqrt(variance)]
            table[start : start + block] = np.concatenate(rows).T
        table *= self.target.spread
        table[:, 0] += self.target.center
        return pd.DataFrame(table, index=frame.index, columns=_PREDICTED, copy=False)

    def to_casadi(self) -> ca.Function:
        """A function from the input vector, in the order of `inputs.names`, to (mean, latent variance)."""
        point = ca.MX.sym("inputs", len(self.inputs))
        mean, variance = self.posterior.moments(self.inputs.scale_columns(point))
        center, spread = self.target.center.item(), self.target.spread.item()
        results = [center + spread * mean, spread**2 * variance]
        return ca.Function("gp", [point], results, ["inputs"], ["mean", "latent_variance"])

    @property
    def noise_std(self) -> float:
        """The standard deviation of a reading about the latent function."""
        return float(np.sqrt(self.posterior.noise) * self.target.spread.item())

    def summary(self) -> str:
        """The kernel, the noise, and what compression cost."""
        on_floor = self.posterior.noise < 1.5 * NOISE_FLOOR
        remark = " (at its floor: the data look free of noise)" if on_floor else ""
        return (
            f"{self.target.names[0]}: kernel {self.posterior.kernel}, noise {self.noise_std:.3g}{remark}, "
            f"{len(self.posterior.basis)} basis points, which move the mean by at most "
            f"{self.posterior.compression_error:.2g} standard deviations"
        )

    @checked
    def save(self, path: PathLike) -> None:
        """Write the GP to a file that `gpmpc.load` opens."""
        write_archive(path, "gp", asdict(self))

    @classmethod
    def from_tree(cls, tree: Tree) -> "GP":
        """The inverse of `dataclasses.asdict`."""
        return cls(Signals(**tree["inputs"]), Signals(**tree["target"]), Posterior.from_tree(tree["posterior"]))

    def __repr__(self) -> str:
        return f"GP on {', '.join(map(str, self.inputs.names))}\n  {self.summary()}"


@checked
def fit_gp(
    log: pd.DataFrame,
    *,
    target: str,
    inputs: Sequence[str],
    kernel: str = "se",
    max_basis: int | None = 1000,
    device: str = "cpu",
) -> GP:
    """Fit a GP by marginal likelihood, with weak priors on its hyperparameters.

    Args:
        log: One row per sample.
        target: The column to predict.
        inputs: The columns to predict it from. Each gets its own length scale.
        kernel: `"se"`, `"matern32"`, `"matern52"`, `"rq"`, `"linear"`, or sums and products of them.
        max_basis: The most basis points to keep; fewer are kept where fewer do. `None` gives the exact GP.
        device: Where torch learns the hyperparameters, such as `"cuda"`. The GP itself is plain arrays.
    """
    targets, names = distinct_names(target=target, inputs=inputs)
    if len(targets) != 1 or not names:
        raise SettingsError("A GP has one target and at least one input. Fit one GP for each target.")
    SIGNALS.require(len(names))
    require_device(device)
    points, values = signal_values(log, names), signal_values(log, targets)
    if len(points) < len(names) + 3:
        raise DataError(f"{len(points)} rows are too few for {len(names)} inputs. Give at least {len(names) + 3}.")
    return fit_arrays(
        Signals.measure(names, points), points, Signals.measure(targets, values), values, kernel, max_basis, device
    )


def require_device(device: str) -> None:
    """Refuse one that torch cannot compute on in float64."""
    if device == "cpu":
        return
    import torch

    try:
        torch.ones(1, dtype=torch.float64, device=device).item()
    except (AssertionError, RuntimeError, TypeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise SettingsError(
            f"Cannot train on {device=}: {cause}. Install torch for that device, or use 'cpu'."
        ) from None


def fit_arrays(
    inputs: Signals, points: Array, target: Signals, values: Array, kernel: str, max_basis: int | None, device: str
) -> GP:
    """`fit_gp` on checked arrays with one sample per row."""
    start = parse_kernel(kernel, len(inputs))
    if max_basis is not None:
        require_count(max_basis, "max_basis")
    BASIS.require(min(max_basis or len(points), len(points)))
    # Importing torch takes seconds, and only fitting needs it.
    from gpmpc.gp.training import train

    points, targets = inputs.scale(points), target.scale(values)[:, 0]
    # The libraries' threads gain little here, and spin against each other when the cores are busy.
    with threadpool_limits(1):
        trained, noise = train(start, points, targets, device)
        if max_basis is None:
            return GP(inputs, target, condition_exactly(trained, noise, points, targets))
        return GP(inputs, target, condition_compressed(trained, noise, points, targets, max_basis))
