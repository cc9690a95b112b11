"""The three simulated plants' ready studies, each with a model from a log of its own, for the experiments on risk."""

import gpmpc
from gpmpc.study.settings.task import ConstraintSettings
from gpmpc.study.trial import Trial

PLANTS = ["flotation", "quadruple-tank", "van-de-vusse"]


def prepared(plant, log):
    """The plant's study with the default fit to its `log`-th log, and an objective that presses on its limits."""
    study = gpmpc.read_study(plant)
    changes = {"excitation": study.excitation.model_copy(update={"seed": 3_000_000 + log})}
    if plant == "quadruple-tank":
        # The study's own limit is slack at times. Both set points lie beyond these.
        limits = [ConstraintSettings(signal=level, upper=13.5) for level in ("h1", "h2")]
        changes["control"] = study.control.model_copy(update={"constraints": limits})
    return Trial.prepare(study.model_copy(update=changes))


def controller(trial, risk=None, **options):
    """The study's GP-NMPC."""
    tuning = trial.study.control.options("objective", "constraints", "bounds") | options
    task = {"objective": trial.objective, "constraints": trial.constraints(risk), "bounds": trial.bounds}
    return gpmpc.NMPC(trial.model, **task, **tuning)
