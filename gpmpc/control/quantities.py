"""All that a controller predicts: the model's outputs, and after them the formulas that its task names.

A formula is one more result of each step. So objectives and limits stay linear in a trajectory, whatever it is.
"""

from collections.abc import Iterable, Sequence

import casadi as ca

from gpmpc.control.formulas import Formula, Quantity, quantity_names
from gpmpc.data.signals import Signals, distinct_names
from gpmpc.dynamics.model import Model
from gpmpc.dynamics.stages import Stages
from gpmpc.symbolic import Workspace, dot


class Quantities:
    """A formula takes the readings and disturbances of one time, and the inputs that led up to it.

    Attributes:
        predicted: The outputs and the formulas.
        names: Of each quantity that was asked for.
        sources: For each predicted one, the positions of the model's signals that it is made of.
    """

    def __init__(self, model: Model, wanted: Iterable[Quantity]) -> None:
        self._model, known = model, model.signals
        self.names, plain = quantity_names(wanted), model.outputs.names + model.inputs.names
        formulas = {name: Formula.compile(each, known.names) for each, name in self.names.items() if each not in plain}
        distinct_names(formulas=formulas, signals=plain)
        self.predicted = Signals.join(
            [model.outputs, *(each.as_signal(name, known) for name, each in formulas.items())]
        )
        self.sources = [[output] for output in range(len(model.outputs))]
        self.sources += [list(map(known.names.index, formula.signals)) for formula in formulas.values()]
        self._count = len(formulas)

        signals, own = ca.SX.sym("signals", len(known)), self.predicted.select(list(formulas))
        physical = known.unscale_columns(signals)
        parts = zip(formulas.values(), self.sources[len(model.outputs) :], strict=True)
        values = own.scale_columns(ca.vertcat(ca.SX(0, 1), *(each.function(physical[used]) for each, used in parts)))
        slopes = ca.densify(ca.jacobian(values, signals).T)
        self._formulas = ca.Function("formulas", [signals], [values, slopes])
        self._space = space = Workspace()
        space.add("signals", known.center)
        internal, _ = self._formulas(known.scale_columns(space.symbol("signals")))
        self._evaluate = space.routine(values=own.unscale_columns(internal))

    def values(self, outputs: Sequence[float], inputs: Sequence[float], disturbances: Sequence[float]) -> list[float]:
        """Of all that is predicted, in physical units."""
        if not self._count:
            return list(outputs)
        self._space["signals"][:] = [*outputs, *inputs, *disturbances]
        self._evaluate.run()
        return [*outputs, *self._space["values"].tolist()]

    def stages(self, stages: Stages, inputs: ca.MX, disturbances: ca.MX) -> Stages:
        """The model's steps from these inputs and disturbances, with the formulas as further results."""
        if not self._count:
            return stages
        states, outputs = self._model.state_size, len(self._model.outputs)
        values, slopes = self._along(stages.results[states:, :], inputs, disturbances[:, 1:])
        gradients, gains = [], []
        for gradient, gain, slope in zip(stages.gradients, stages.error_gains, slopes, strict=True):
            direct = ca.vertcat(ca.DM.zeros(states, self._count), slope[outputs : outputs + inputs.shape[0], :])
            gradients.append(ca.horzcat(gradient, dot(gradient[:, states:], slope[:outputs, :]) + direct))
            gains.append(ca.horzcat(gain, dot(gain[:, states:], slope[:outputs, :])))
        return stages._replace(results=ca.vertcat(stages.results, values), gradients=gradients, error_gains=gains)

    def slopes(self, outputs: ca.MX, inputs: ca.MX, disturbances: ca.MX) -> list[ca.MX]:
        """For each column, the derivative of all that is predicted (columns) by the model's signals (rows)."""
        own = ca.MX(ca.DM.eye(len(self._model.signals))[:, : outputs.shape[0]])
        if not self._count:
            return [own] * outputs.shape[1]
        return [ca.horzcat(own, slopes) for slopes in self._along(outputs, inputs, disturbances)[1]]

    def _along(self, *signals: ca.MX) -> tuple[ca.MX, list[ca.MX]]:
        values, slopes = self._formulas.map(signals[0].shape[1])(ca.vertcat(*signals))
        return values, ca.horzsplit(slopes, self._count)
