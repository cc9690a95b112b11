"""Learning a dynamic model from logs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

import pandas as pd
from threadpoolctl import threadpool_limits

from gpmpc.arguments import checked
from gpmpc.data.causality import LONGEST_LAG, find_support
from gpmpc.data.preparation import Roles, as_logs
from gpmpc.data.sensors import Sensors, declared
from gpmpc.data.signals import distinct_names
from gpmpc.data.support import Support
from gpmpc.dynamics.account import LITTLE, Account, origin_of
from gpmpc.dynamics.fitting.candidates import candidates
from gpmpc.dynamics.fitting.held_out import HeldOut
from gpmpc.dynamics.fitting.intake import prepared_task
from gpmpc.dynamics.fitting.structure import Structure
from gpmpc.dynamics.fitting.task import Task
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.physics import Physics
from gpmpc.dynamics.steps import step_responses
from gpmpc.errors import SettingsError, require_count
from gpmpc.progress import Progress, progress_bar

SEARCH_READINGS = 2500
"""The structure is chosen on at most this many readings of each output."""

HANDICAPS = {"lagged": 1.1, "state-space": 1.02, "linear": 1.02}
"""A kind with more freedom must have a held-out error this much lower, since some of its lead is luck."""

CLOSED_LOOP_HANDICAPS = {"lagged": 1.3, "arx": 1.2, "state-space": 1.02}
"""Under feedback the lagged kinds spend their few lags on the noise, and may miss an inverse response."""


@checked
def fit_dynamics(
    log: pd.DataFrame | Sequence[pd.DataFrame],
    *,
    outputs: Sequence[str],
    inputs: Sequence[str],
    disturbances: Sequence[str] = (),
    kind: str | None = None,
    order: int | None = None,
    gps: Sequence[str] | None = None,
    lags: int | None = None,
    delays: Mapping[str, int] | None = None,
    kernel: str | None = None,
    max_basis: int | None = 150,
    physics: Physics | None = None,
    dt: float | None = None,
    smoothing: int = 1,
    clean: bool = True,
    sensors: Sensors = True,
    device: str = "cpu",
    progress: Progress | bool | None = True,
) -> LearnedModel:
    """Learn how the outputs respond to the inputs and the measured disturbances, over many steps.

    Whatever of the structure is not given is chosen from these rows. The model's summary says what was tried.

    Args:
        log: One log or several. Row k holds the outputs measured at time k, and the inputs applied from
            then until the next row. Gaps, missing cells and faulty readings may be left in.
        outputs: The signals to predict.
        inputs: The signals that a controller may set.
        disturbances: Signals that are measured, but not set.
        kind: `"arx"` or `"lagged"` (a GP) on past values; `"linear"` or `"state-space"` (with GPs) on hidden states.
        order: The number of hidden states for each output.
        gps: Where a state-space model has GPs: any of `"inputs"`, `"state"` and `"output"`.
        lags: How many past values of each signal are looked at. Without a `kind`, this asks for the lagged GP.
        delays: Dead times in steps, by input or disturbance. They are searched for unless this or `lags` is given.
        kernel: The lagged GP's, as in `fit_gp`. By default `"linear + se"`.
        max_basis: The lagged GP's, as in `fit_gp`, for each output.
        physics: Your own equations, for a hybrid model. Their parameters are fitted, with a GP on what they miss.
        dt: The model's step, in seconds for dates and else in the index's own numbers. A log with a clock is
            resampled to it, and a log without one is taken to have it.
        smoothing: Fit on each signal's mean over this many rows, up to the present one.
        clean: Take dead-sensor codes, spikes, stuck readings and the repeats of a slow assay as missing.
        sensors: A `Sensor` by signal, which the model keeps. `False` is the same as `clean=False`.
        device: As in `fit_gp`, for the lagged kinds. The others are fitted without torch, on the processor.
        progress: Whether to show a bar in a terminal or notebook, or a function to tell instead.
    """
    roles = Roles(*distinct_names(outputs=outputs, inputs=inputs, disturbances=disturbances))
    if not (roles.outputs and roles.inputs):
        raise SettingsError("A dynamic model needs at least one output and one input. Name them.")
    places = [gps] if isinstance(gps, str) else gps
    structure = Structure(roles, kind, order, places, lags, delays, kernel, max_basis, physics, device)
    require_count(smoothing, "smoothing")
    if physics and dt not in (None, physics.dt):
        raise SettingsError(f"dt is {dt}, but the physics steps by {physics.dt}. Leave dt out.")
    longest_delay = max((delays or {}).values(), default=0)
    clean, known = clean and sensors is not False, declared(sensors, roles.names)
    task, account = prepared_task(as_logs(log), roles, physics.dt if physics else dt, clean, known, longest_delay)
    support = Support() if physics else find_support(task.records, roles, delays)
    task = replace(task, smoothing=smoothing, support=support)
    shown = progress_bar() if progress is True else nullcontext(progress or (lambda *_: None))
    # The products are small, and a library's own threads would only spin against the search's.
    with shown as tell, threadpool_limits(1):
        return _best_model(task, structure, account, tell)


def _best_model(task: Task, structure: Structure, account: Account, tell: Progress) -> LearnedModel:
    outputs, sample = len(structure.roles.outputs), task.sample(SEARCH_READINGS)
    fits, choices = candidates(structure, sample, tell)
    tell(f"Testing on held-out rows: {', '.join(fits)}", outputs, outputs + 1)
    held_out = HeldOut(sample, max(fit.model.lead for fit in fits.values()))
    trials = {kind: held_out.trials(fit.without) for kind, fit in fits.items()}
    errors = {kind: held_out.error(own) for kind, own in trials.items()}
    kind = min(errors, key=lambda kind: errors[kind] * HANDICAPS.get(kind, 1))
    if task.support.fed_back:
        # Under feedback the later inputs give the later readings away, so only the first step is a fair test.
        fair = {kind: held_out.error(own, steps=1) * CLOSED_LOOP_HANDICAPS.get(kind, 1) for kind, own in trials.items()}
        kind = min(fair, key=lambda kind: (bool(_wrong_signs(fits[kind].model, task.support)), fair[kind]))
    fit, tested = fits[kind], trials[kind]
    if sample is not task:
        tell(f"Fitting all {len(task.series)} rows", outputs, outputs + 1)
        fit = fit.on(task)
        held_out = HeldOut(task, fit.model.lead)
        tested = held_out.trials(fit.without)
    unfitted = Counter({"rows not fitted, for want of their lags or dead times": len(task.series) - fit.fitted_rows})
    support = task.support.without(_wrong_signs(fit.model, task.support))
    shares = zip(structure.roles.outputs, held_out.explained(tested).tolist(), strict=True)
    # An input that only answers an output seems to explain it, so there a large share means nothing.
    answered = {name for own in support.inputs.values() if not own.independent for name in own.feedback}
    account = replace(
        account,
        counts=account.counts | +unfitted,
        kinds=errors,
        choices=choices,
        explained={name: share for name, share in shares if name not in answered or share < LITTLE},
        support=support,
        origin=origin_of(fit.model.weights),
    )
    return replace(fit.model, calibration=held_out.calibration(fit.model, tested), account=account)


def _wrong_signs(model: LearnedModel, support: Support) -> set[str]:
    """The inputs whose step response in the model opposes the one that their independent moves showed."""
    signs = [(name, *effect) for name, own in support.inputs.items() for effect in own.effects.items() if effect[1]]
    if not signs:
        return set()
    responses = step_responses(model, LONGEST_LAG).xs("middle", level="start")
    return {name for name, output, sign in signs if not sign * max(responses.loc[name][output], key=abs) > 0}
