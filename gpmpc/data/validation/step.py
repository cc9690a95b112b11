"""One step of sensor validation: the two tests' verdict, and what is learned from the reading."""

from functools import cache

import casadi as ca

from gpmpc.data.sensors import Verdict
from gpmpc.data.validation import jumps, repeats
from gpmpc.data.validation.logic import all_of, any_of, first_of, known, maximum, none_of
from gpmpc.data.validation.state import NEGLIGIBLE, Evidence, Innovation, Prior, State, innovation_of

MEMORY = 50
"""A sensor's noise and its habit of repeating are averaged over so many readings."""

TREND_FADING, PRECEDENT_FADING = 0.95, 0.999
"""The share of the `trend`, and of the `largest` innovation, that is left after a reading."""


@cache
def validation_step(signals: int, codes: int) -> ca.Function:
    """(state, evidence, prior, codes) → (state, verdicts, revisions).

    The first three have a column for each field. A verdict also holds for the signal's last `revisions` readings,
    which were judged otherwise when they came.
    """
    state, evidence, prior = (ca.SX.sym("table", signals, len(kind._fields)) for kind in (State, Evidence, Prior))
    listed = ca.SX.sym("codes", signals, codes)
    following, verdicts, revisions = _step(
        State(*ca.horzsplit(state)), Evidence(*ca.horzsplit(evidence)), Prior(*ca.horzsplit(prior)), listed
    )
    results = [ca.densify(each) for each in (ca.hcat(following), verdicts, revisions)]
    return ca.Function("validate", [state, evidence, prior, listed], results, {"cse": True})


def _step(state: State, evidence: Evidence, prior: Prior, codes: ca.SX) -> tuple[State, ca.SX, ca.SX]:
    reading = evidence.reading
    innovation = innovation_of(state, evidence, prior)
    jump = jumps.gated(state, evidence, prior, innovation)
    wild = none_of(jumps.is_credible(state, evidence, prior, innovation, jump))
    still = repeats.is_still(state, evidence, prior, innovation)
    coded = (reading == code for code in ca.horzsplit(codes))
    face_value = ca.if_else(all_of(innovation.repeated, prior.held), Verdict.REPEATED, Verdict.SOUND)
    verdict = first_of(
        (none_of(known(reading)), Verdict.MISSING),
        (prior.unvalidated, face_value),
        (any_of(reading < prior.least_valid, reading > prior.greatest_valid, *coded), Verdict.INVALID),
        (all_of(wild, jump.implausible), Verdict.IMPLAUSIBLE),
        (wild, Verdict.WILD),
        (repeats.is_at_end(1, state, evidence, prior, innovation, still), Verdict.AT_TOP),
        (repeats.is_at_end(-1, state, evidence, prior, innovation, still), Verdict.AT_BOTTOM),
        (still, Verdict.FROZEN),
        otherwise=face_value,
    )
    believed = verdict < Verdict.MISSING
    revisions = first_of(
        (all_of(believed, jump.suspect, none_of(prior.unvalidated)), jump.doubts - 1),
        (all_of(verdict == Verdict.FROZEN, state.verdict != Verdict.FROZEN), innovation.repeats),
        otherwise=0,
    )

    abrupt = all_of(jump.abrupt, state.count > 0, jump.doubts <= 1, none_of(jump.gradual))
    following = state._replace(
        reading=reading,
        verdict=verdict,
        innovation=innovation.value,
        doubts=jump.doubts,
        first=jump.first,
        leap=ca.if_else(innovation.repeated, state.leap, abrupt * innovation.value),
        repeats=innovation.repeats,
        free_run=repeats.free_run(state, evidence, prior, innovation, taken_in=verdict == Verdict.SOUND),
    )
    following = _where(believed, _with_reading(following, state, innovation, jump), following)
    changed = all_of(believed, state.count > 0, reading != state.believed)
    following = _where(changed, _with_change(following, state, prior, innovation), following)
    no_reading = any_of(verdict == Verdict.MISSING, verdict == Verdict.INVALID)
    following = _where(no_reading, state, following)
    nothing_new = any_of(no_reading, verdict == Verdict.REPEATED, verdict == Verdict.FROZEN)
    unread = first_of(
        (all_of(nothing_new, none_of(innovation.in_doubt)), state.unread + 1), (believed, 0), otherwise=state.unread
    )
    return following._replace(unread=unread), verdict, revisions


def _with_reading(state: State, before: State, innovation: Innovation, jump: jumps.Jump) -> State:
    """What a believed reading tells of the signal's range and noise."""
    rate = none_of(innovation.repeated) / ca.fmin(before.count + 1, MEMORY)
    # Differenced and clipped, so that an upset, whose innovations last, does not open the gate for long.
    difference = ca.fabs(innovation.value - (before.verdict < Verdict.MISSING) * before.innovation)
    square = ca.fmin(difference, maximum(4 * innovation.std, innovation.spread / 50)) ** 2 / 2
    # The later innovations of an upset are the filter's lag, and not the plant's speed.
    first_of_upset = any_of(jump.suspect, ca.fabs(before.innovation) <= innovation.noise_gate)
    return state._replace(
        believed=state.reading,
        count=before.count + 1,
        least=ca.fmin(before.least, state.reading),
        greatest=ca.fmax(before.greatest, state.reading),
        variance=before.variance + rate * (square - before.variance),
        largest=maximum(PRECEDENT_FADING * before.largest, all_of(first_of_upset, before.count > 0) * innovation.size),
    )


def _with_change(state: State, before: State, prior: Prior, innovation: Innovation) -> State:
    """What a believed change tells of the sensor's resolution, and of its habit of repeating."""
    change = state.reading - before.believed
    rate = 1 / ca.fmin(before.changes + 2, MEMORY)
    digit = maximum(innovation.resolution, NEGLIGIBLE * prior.spread)
    reversal = all_of(
        any_of(before.repeats == 0, prior.held),
        change * before.change < 0,
        ca.fmin(ca.fabs(change), ca.fabs(before.change)) > 1.5 * digit,
    )
    # An outage must not teach that long runs are usual.
    run = ca.fmin(before.repeats, 10 * (1 + before.usual_repeats))
    # A sensor that goes on from where it rested was not frozen, so the response that it missed was the model's error.
    went_on = all_of(before.repeats > 0, ca.fabs(change) < 2 * innovation.resolution)
    missed = went_on * ca.fabs(before.free_run - before.innovation)
    # The resolution may creep up, so that one odd reading does not set it for good.
    resolution = ca.fmin(ca.fmin(ca.fabs(change), 1.05 * before.resolution), innovation.spread)
    return state._replace(
        trend=TREND_FADING * before.trend + innovation.value,
        model_error=maximum(PRECEDENT_FADING * before.model_error, missed),
        changes=before.changes + 1,
        change=change,
        resolution=resolution,
        reversals=before.reversals + rate * (reversal - before.reversals),
        usual_repeats=before.usual_repeats + rate * (run - before.usual_repeats),
    )


def _where(flag: ca.SX, chosen: State, otherwise: State) -> State:
    return State(*(ca.if_else(flag, one, other) for one, other in zip(chosen, otherwise, strict=True)))
