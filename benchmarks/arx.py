"""The linear baseline of the identification benchmark: least-squares ARX, written apart from gpmpc."""

from itertools import product

import numpy as np


class Arx:
    """y[k] from `order` past values of every output, and of every input after `delay` steps."""

    def __init__(self, outputs, inputs, order, delay, first=None):
        self.order, self.delay = order, delay
        rows = np.arange(first or order + delay, len(outputs))
        regressors = np.array([self.regressors(outputs, inputs, row) for row in rows])
        self.weights = np.linalg.lstsq(regressors, outputs[rows])[0]
        variances = np.mean((outputs[rows] - regressors @ self.weights) ** 2, axis=0)
        self.bic = len(rows) * np.log(variances).sum() + self.weights.size * np.log(len(rows))

    def regressors(self, outputs, inputs, row):
        last = row - self.delay
        return np.concatenate([outputs[row - self.order : row].ravel(), inputs[last - self.order : last].ravel(), [1]])

    def free_run(self, past_outputs, inputs):
        """The outputs after `past_outputs`. The rows of `inputs` begin with theirs."""
        outputs = np.pad(past_outputs, [(0, len(inputs) - len(past_outputs)), (0, 0)])
        for row in range(len(past_outputs), len(inputs)):
            outputs[row] = np.clip(self.regressors(outputs, inputs, row) @ self.weights, -1e9, 1e9)
        return outputs[len(past_outputs) :]


def choose_arx(outputs, inputs, by):
    """Order and delay by `"bic"`, or by the `"free run"` over the last 30 % of the rows. All rows are then fitted."""
    split, most_order = int(0.7 * len(outputs)), min(10, len(outputs) // (10 * (outputs.shape[1] + inputs.shape[1])))
    delays = [delay for delay in (0, 1, 2, 3, 4, 6, 8, 10, 12, 16) if delay <= len(outputs) // 20]

    def score(structure):
        if by == "bic":
            return Arx(outputs, inputs, *structure, first=most_order + delays[-1]).bic
        run = Arx(outputs[:split], inputs[:split], *structure).free_run(outputs[:split], inputs)
        return np.mean(((run - outputs[split:]) / outputs.std(axis=0)) ** 2)

    return Arx(outputs, inputs, *min(product(range(1, most_order + 1), delays), key=score))
