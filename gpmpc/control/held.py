"""What a controller must leave alone, because its model's log does not show what the inputs do."""

from collections.abc import Iterable

from gpmpc.control.chance import Chance
from gpmpc.control.formulas import Formula
from gpmpc.control.objective import Move, Term
from gpmpc.data.support import Support
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.model import Model


def refusal(model: Model, task: Iterable[Term | Chance]) -> str | None:
    """Why the model cannot serve this task, if no input has a supported effect on any of the task's outputs."""
    named = _signals_in(model, task)
    outputs = [name for name in model.outputs.names if name in named]
    return _support(model).lack(outputs) if outputs and not _support(model).covers(outputs) else None


def held_inputs(model: Model, task: Iterable[Term | Chance]) -> tuple[str, ...]:
    """The inputs with no supported effect on any output of the task.

    One that has a price or a set point of its own may still move, if it moved independently in the log.
    """
    named = _signals_in(model, task)
    return tuple(
        name
        for name, own in _support(model).inputs.items()
        if not (own.effects.keys() & named or (own.independent and name in named))
    )


def _support(model: Model) -> Support:
    return model.account.support if isinstance(model, LearnedModel) else Support()


def _signals_in(model: Model, task: Iterable[Term | Chance]) -> set[str]:
    """Those whose values matter to the task, by themselves or in a formula."""
    formulas = (Formula.compile(part.signal, model.signals.names) for part in task if not isinstance(part, Move))
    return {name for formula in formulas for name in formula.signals}
