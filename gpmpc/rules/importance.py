"""Which inputs matter, against a random dummy that cannot."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

from gpmpc.rules.coding import Coding
from gpmpc.rules.examples import Examples
from gpmpc.rules.learners import Fitted, Learner, standardised
from gpmpc.symbolic import Array

DUMMY = "random dummy"
HELD_OUT = 0.2
PERMUTATIONS = 5
MOST_PERMUTED_ROWS = 5000


def importances(examples: Examples, learner: Learner, repeats: int) -> pd.DataFrame:
    """A column for each input and the dummy, and a row for each model, measure and repeat.

    Each repeat holds out other rows and draws another dummy. Permutation importance is the rise of the held-out rows'
    mean cost when one input is shuffled. Gini importance is an input's share of the impurity that all splits remove.
    """
    codes = Coding.of(examples.values)(examples.values)
    # scikit-learn's trees release the interpreter's lock.
    found = Parallel(n_jobs=-1, prefer="threads")(
        delayed(_one_repeat)(examples, codes, learner, repeat, (repeat + 0.5) / repeats) for repeat in range(repeats)
    )
    rows = {(*key, repeat): values for repeat, each in enumerate(found) for key, values in each.items()}
    index = pd.MultiIndex.from_tuples(rows, names=["model", "measure", "repeat"])
    return pd.DataFrame(list(rows.values()), index, [*examples.inputs, DUMMY]).sort_index()


def notches(values: pd.DataFrame) -> pd.DataFrame:
    """For each column, the median and the ends of its 95 % notch (McGill, Tukey and Larsen, 1978)."""
    half = 1.57 * (values.quantile(0.75) - values.quantile(0.25)) / len(values) ** 0.5
    return pd.DataFrame({"median": values.median(), "low": values.median() - half, "high": values.median() + half})


def _one_repeat(
    examples: Examples, codes: np.ndarray, learner: Learner, repeat: int, place: float
) -> dict[tuple[str, str], Array]:
    recipe, truth = learner.recipe, standardised(examples)
    rng = np.random.default_rng([recipe.seed, repeat])
    training, held = examples.split(HELD_OUT, rng if recipe.shuffle else None, HELD_OUT + (1 - HELD_OUT) * place)
    held = rng.permutation(held)[:MOST_PERMUTED_ROWS]
    codes = np.column_stack([codes, _dummy(codes, rng, independent=recipe.shuffle)])
    models = {
        "forest": learner.forest(codes[training], truth[training], int(rng.integers(2**31))),
        "tree": learner.tree(codes[training], truth[training], recipe.max_splits),
    }
    found = {}
    for name, model in models.items():
        found[name, "permutation"] = _permuted(model, learner, codes[held], truth[held], rng)
        found[name, "gini"] = model.estimator.feature_importances_
    return found


def _dummy(codes: np.ndarray, rng: np.random.Generator, *, independent: bool) -> np.ndarray:
    """Ranks of noise that wanders like the inputs. A tree can learn events by heart from any slow signal."""
    centred = codes - codes.mean(axis=0, dtype=float)
    memories = np.sum(centred[1:] * centred[:-1], axis=0) / np.maximum(np.sum(centred**2, axis=0), 1)
    wander = lfilter([1], [1, 0 if independent else -np.median(memories)], rng.standard_normal(len(codes)))
    return wander.argsort().argsort().astype(np.float32)


def _permuted(model: Fitted, learner: Learner, codes: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> Array:
    inputs = codes.shape[1]
    # With the copies of a row side by side, a tree takes mostly the same branches, which the processor foresees.
    copies = np.repeat(codes[:, None], 1 + inputs * PERMUTATIONS, axis=1)
    for copy in range(inputs * PERMUTATIONS):
        copies[:, 1 + copy, copy // PERMUTATIONS] = rng.permutation(codes[:, copy // PERMUTATIONS])
    losses = learner.loss(truth[:, None], model.predict(copies.reshape(-1, inputs)).reshape(len(codes), -1)).mean(
        axis=0
    )
    return losses[1:].reshape(inputs, PERMUTATIONS).mean(axis=1) - losses[0]
