"""The jump test: a validation gate on the innovation, and the confirmation of what falls outside it."""

from typing import NamedTuple

import casadi as ca

from gpmpc.data.sensors import Verdict
from gpmpc.data.validation.logic import all_of, any_of, first_known, first_of, known, largest, none_of
from gpmpc.data.validation.state import LARGE_JUMP, NEGLIGIBLE, SMALL_JUMP, Evidence, Innovation, Prior, State

UNPREDICTED_JUMP = 2.0
"""The narrowest gate, in spreads, for an output with neither a prediction nor a measured noise."""

DECISIVE = 5.0
"""A log-likelihood ratio of this size settles whether a jump is real."""

NOTICEABLE, SIGNIFICANT = 3.0, 5.0
"""In standard deviations: another signal's innovation that bears out a plausible jump, and an implausible one."""

WITNESS_STEPS = 5
"""Another signal must show the upset within so many readings."""


class Jump(NamedTuple):
    """How a reading stands to the gate.

    Attributes:
        suspect: It is outside the gate, or implausible, or it repeats a reading that was.
        abrupt: It is significantly off the signal's course, if perhaps within the gate.
        large: It is further than anything in the signal's log.
        soared: It is ten times the usual level, as a logger's code is.
        implausible: It has soared, or fallen to a tenth, as a lost signal does.
        doubts: How many suspect readings now agree with each other, from the `first` on.
    """

    suspect: ca.SX
    abrupt: ca.SX
    large: ca.SX
    soared: ca.SX
    implausible: ca.SX
    doubts: ca.SX
    first: ca.SX


def gated(state: State, evidence: Evidence, prior: Prior, innovation: Innovation) -> Jump:
    """Compare the innovation with the gate, and the reading with the signal's level."""
    narrowest = first_of(
        (any_of(innovation.predicted, innovation.noisy, prior.hindsight), SMALL_JUMP),
        (any_of(prior.may_rest, state.count == 0), LARGE_JUMP),
        otherwise=UNPREDICTED_JUMP,
    )
    gate = largest(innovation.noise_gate, narrowest * innovation.spread)
    # A plant can do again what it has done before, and an upset that is under way can grow.
    precedent = ca.if_else(prior.hindsight, 0, 1.25 * state.largest)
    growth = ca.if_else(state.verdict < Verdict.MISSING, 4 * ca.fabs(state.innovation), 0)
    widened = largest(gate, precedent, growth) + evidence.reach
    outside = innovation.size > widened

    level = largest(ca.fabs(first_known(evidence.expected, state.believed)), ca.fabs(prior.center))
    soared = ca.fabs(evidence.reading) > largest(10 * level, 5 * LARGE_JUMP * innovation.spread, widened)
    # The gate widens while a sensor is ignored, which must not bring its dead value back in.
    stayed = any_of(innovation.repeated, ca.fabs(evidence.reading - state.first) < ca.fabs(state.innovation) / 10)
    still_implausible = all_of(stayed, state.verdict == Verdict.IMPLAUSIBLE)
    implausible = any_of(soared, _collapsed(state, evidence, prior, innovation, outside), still_implausible)

    # Whether a believed value has lasted too long is for the repeat test to say.
    jumped = ca.if_else(innovation.repeated, innovation.in_doubt, any_of(outside, implausible))
    suspect = any_of(jumped, evidence.support < -DECISIVE)
    from_center = (evidence.reading - prior.center) / (state.reading - prior.center)
    ratio = ca.if_else(state.count > 0, innovation.value / state.innovation, from_center)
    agrees = all_of(innovation.in_doubt, any_of(innovation.repeated, all_of(ratio > 1 / 4, ratio < 4)))
    beyond_log = innovation.size > largest(LARGE_JUMP * innovation.spread, gate)
    return Jump(
        suspect=suspect,
        abrupt=innovation.size > largest(SIGNIFICANT * innovation.std, 2 * innovation.resolution, growth),
        large=any_of(soared, all_of(known(prior.spread), beyond_log)),
        soared=soared,
        implausible=implausible,
        doubts=suspect * (agrees * state.doubts + 1),
        first=ca.if_else(agrees, state.first, evidence.reading),
    )


def believed(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, jump: Jump) -> ca.SX:
    """Whether the reading is no jump, or one that its own sensor, the `support` or another signal bears out."""
    unrefuted = evidence.support >= -DECISIVE
    lasted = _lasted(state, evidence, prior, innovation, jump)
    alone = all_of(unrefuted, any_of(none_of(jump.suspect), lasted, evidence.support > DECISIVE))
    return any_of(alone, all_of(unrefuted, _witnessed(state, evidence, prior, innovation, jump, alone)))


def _collapsed(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, outside: ca.SX) -> ca.SX:
    """Whether the signal has suddenly lost nine tenths of its level, and is not known to go there."""
    tenth = ca.fabs(innovation.expected) / 10
    low = first_known(prior.low, prior.center, state.least)
    high = first_known(prior.high, prior.center, state.greatest)
    goes_there = any_of(all_of(low < tenth, high > -tenth), none_of(known(innovation.spread)))
    sudden = ca.if_else(known(prior.low), innovation.size > innovation.noise_gate / 2, outside)
    return all_of(ca.fabs(evidence.reading) < tenth, sudden, none_of(goes_there))


def _lasted(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, jump: Jump) -> ca.SX:
    """Whether the readings since the jump are those of a live sensor."""
    movement = ca.fabs(evidence.reading - jump.first)
    # A dead sensor jumps to one exact value. So does a feed, a signal without noise or rounding, and one that runs
    # past a limit to the end of its scale.
    exact = all_of(none_of(innovation.noisy), innovation.resolution <= NEGLIGIBLE * innovation.spread)
    may_be_still = any_of(prior.may_rest, all_of(none_of(jump.large), any_of(exact, evidence.alarming)))
    persisted = all_of(jump.doubts >= 2 + prior.hindsight, any_of(movement > 0, may_be_still))
    # After an implausible jump, noise is no proof of life: the signal must go on moving as a plant would.
    evolved = all_of(jump.doubts >= 3, movement > largest(innovation.size / 10, SMALL_JUMP * innovation.spread))
    # With no log and no earlier reading, it may be the usual level that is wrong.
    has_past = any_of(state.count > 0, known(prior.low))
    return ca.if_else(all_of(jump.implausible, has_past), evolved, persisted)


def _witnessed(
    state: State, evidence: Evidence, prior: Prior, innovation: Innovation, jump: Jump, sound: ca.SX
) -> ca.SX:
    """An upset shows in several signals, and a fault in one. Only a `sound` reading can bear witness."""
    witness = all_of(sound, state.count >= 10, innovation.size > 2 * innovation.resolution)
    noticeable = all_of(witness, innovation.size > NOTICEABLE * innovation.std)
    # Twice running, which heavy-tailed noise does not do.
    sustained = ca.fmin(innovation.size, ca.sign(innovation.value) * state.innovation)
    significant = all_of(witness, sustained > SIGNIFICANT * innovation.std)

    plausible = none_of(jump.implausible, jump.large)
    # A feed can stop, and a reading that crosses a limit deserves a hearing.
    possible = all_of(any_of(prior.may_rest, evidence.alarming), none_of(jump.soared))
    shown = any_of(all_of(plausible, ca.sum1(noticeable) > 0), all_of(possible, ca.sum1(significant) > 0))
    return all_of(shown, jump.doubts <= WITNESS_STEPS)
