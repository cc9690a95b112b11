"""The repeat test: whether a sensor that gives one value is at rest, frozen, or at the end of its scale."""

import math

import casadi as ca

from gpmpc.data.sensors import Verdict
from gpmpc.data.validation.jumps import may_end_scale
from gpmpc.data.validation.logic import all_of, any_of, known, maximum, none_of
from gpmpc.data.validation.state import GATE, SMALL_JUMP, Evidence, Innovation, Prior, State

FALSE_ALARM = 1e-6
"""A sensor is frozen once a healthy one would give its run of repeats this rarely."""

LEAST_CHANCE = 0.05
"""The chance of one repeat is taken to be at least this, since a slow link may deliver a reading twice."""


def is_still(state: State, evidence: Evidence, prior: Prior, innovation: Innovation) -> ca.SX:
    """Whether the repeats go against the sensor's own noise, or against the response that the model predicts."""
    chance = maximum(state.usual_repeats / (1 + state.usual_repeats), LEAST_CHANCE)
    lost_noise = all_of(innovation.noisy, innovation.repeats * ca.log(chance) < math.log(FALSE_ALARM))

    resolution = ca.if_else(innovation.resolution > 0, innovation.resolution, SMALL_JUMP * innovation.spread)
    # An upset that is under way can cancel the response.
    tolerance = maximum(
        1.5 * resolution + 3 * evidence.std, 2 * ca.fabs(state.trend - state.leap), 2 * state.model_error
    )
    missed = ca.fabs(state.free_run - innovation.value) > tolerance
    overdue = all_of(state.changes >= 2, innovation.repeats > 3 * (1 + state.usual_repeats))
    lost_response = all_of(missed, _run_goes_on(state, innovation), any_of(none_of(prior.held), overdue))

    was_still = any_of(*(state.verdict == each for each in (Verdict.FROZEN, Verdict.AT_TOP, Verdict.AT_BOTTOM)))
    return all_of(innovation.repeated, none_of(prior.may_rest), any_of(lost_noise, lost_response, was_still))


def free_run(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, taken_in: ca.SX) -> ca.SX:
    """e₀ − Σ K e over the innovations e of a run of repeats, with the filter's gain K = 1 − noise² / std².

    Less the present innovation, that is how far the prediction would have moved had the filter not been held back by
    the repeats: the response that the sensor has missed.
    """
    gain = 1 - (prior.noise / evidence.std) ** 2
    before = ca.if_else(_run_goes_on(state, innovation), state.free_run, innovation.value)
    return before - taken_in * gain * innovation.value


def is_at_end(sign: int, state: State, evidence: Evidence, prior: Prior, innovation: Innovation, still: ca.SX) -> ca.SX:
    """Whether it sits at the top (+1) or the bottom (−1) of its scale.

    An undeclared end is a value that the sensor has never passed, and where it became `still` on its way out of the
    usual range.
    """
    if sign > 0:
        end, seen, logged, verdict = prior.top, state.greatest, prior.high, Verdict.AT_TOP
    else:
        end, seen, logged, verdict = prior.bottom, state.least, prior.low, Verdict.AT_BOTTOM
    beyond_log = sign * (evidence.reading - logged) >= -maximum(innovation.std, innovation.resolution)
    noise = ca.if_else(innovation.predicted, evidence.std, innovation.std)
    driven = sign * state.trend / noise
    driven_out = any_of(all_of(evidence.alarming, driven > GATE / 2), all_of(none_of(known(logged)), driven > GATE))
    at_once = any_of(state.leap != 0, state.changes == 0)
    on_its_way_out = ca.if_else(at_once, may_end_scale(state, evidence, prior), any_of(beyond_log, driven_out))
    found = all_of(none_of(known(end)), sign * (evidence.reading - seen) >= 0, on_its_way_out)
    undeclared = all_of(still, any_of(found, state.verdict == verdict))
    return all_of(none_of(prior.may_rest), any_of(sign * (evidence.reading - end) >= 0, undeclared))


def _run_goes_on(state: State, innovation: Innovation) -> ca.SX:
    """The sum starts with a prediction, and again after a jump, whose confirmation makes the filter run again."""
    return all_of(innovation.repeated, state.doubts == 0, known(state.free_run))
