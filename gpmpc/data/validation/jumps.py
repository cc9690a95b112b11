"""The jump test: a validation gate on the innovation, and the confirmation of what falls outside it."""

from typing import NamedTuple

import casadi as ca

from gpmpc.data.sensors import Verdict
from gpmpc.data.validation.logic import all_of, any_of, first_known, first_of, known, maximum, none_of
from gpmpc.data.validation.state import LARGE_JUMP, NEGLIGIBLE, SMALL_JUMP, Evidence, Innovation, Prior, State

UNPREDICTED_JUMP = 2.0
"""The narrowest gate, in spreads, for an output with neither a prediction nor a measured noise."""

GROWTH = 4.0
"""An upset's innovation can change by this factor in a step, as when a force sets a mass moving."""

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
        gradual: The sensor went unread for so long that the plant need not have jumped at all.
        large: The jump is about as large as the signal's whole level.
        soared: The reading is ten times that level, as a logger's code is.
        implausible: It has soared, or fallen to a tenth, as a lost signal does.
        doubts: How many suspect readings now agree with each other, from the `first` on.
    """

    suspect: ca.SX
    abrupt: ca.SX
    gradual: ca.SX
    large: ca.SX
    soared: ca.SX
    implausible: ca.SX
    doubts: ca.SX
    first: ca.SX


def gated(state: State, evidence: Evidence, prior: Prior, innovation: Innovation) -> Jump:
    """Compare the innovation with the gate, and the reading with the signal's level."""
    reading, size, spread = evidence.reading, innovation.size, innovation.spread
    narrowest = first_of(
        (any_of(innovation.predicted, innovation.noisy, prior.hindsight), SMALL_JUMP),
        (any_of(prior.may_rest, state.count == 0), LARGE_JUMP),
        otherwise=UNPREDICTED_JUMP,
    )
    # A plant can do again what it has done before, and an upset that is under way can grow.
    precedent = ca.if_else(prior.hindsight, 0, 1.25 * state.largest)
    growth = ca.if_else(state.verdict < Verdict.MISSING, GROWTH * ca.fabs(state.innovation), 0)
    gate = maximum(innovation.noise_gate, narrowest * spread, precedent, growth, evidence.reach)

    level = maximum(ca.fabs(first_known(evidence.expected, state.believed)), ca.fabs(prior.center))
    within_scale = all_of(known(prior.bottom), known(prior.top))
    soared = all_of(ca.fabs(reading) > maximum(10 * level, 5 * LARGE_JUMP * spread, gate), none_of(within_scale))
    # The gate widens while a sensor is ignored, which must not bring its dead value back in.
    stayed = any_of(innovation.repeated, ca.fabs(reading - state.first) < ca.fabs(state.innovation) / 10)
    still_implausible = all_of(stayed, state.verdict == Verdict.IMPLAUSIBLE)
    implausible = any_of(soared, _collapsed(state, evidence, prior, innovation, gate), still_implausible)
    large = any_of(soared, all_of(_has_level(prior), size > maximum(0.75 * level, LARGE_JUMP * spread, gate)))

    # A sensor that comes back from the dead may find the plant anywhere.
    came_back = all_of(state.verdict == Verdict.IMPLAUSIBLE, none_of(large))
    outside = any_of(implausible, all_of(size > gate, none_of(came_back)))
    # Whether a believed value has lasted too long is for the repeat test to say.
    jumped = ca.if_else(innovation.repeated, innovation.in_doubt, outside)
    suspect = any_of(jumped, evidence.support < -DECISIVE)

    from_center = (reading - prior.center) / (state.reading - prior.center)
    ratio = ca.if_else(state.count > 0, innovation.value / state.innovation, from_center)
    agrees = all_of(innovation.in_doubt, any_of(innovation.repeated, all_of(ratio > 1 / GROWTH, ratio < GROWTH)))
    gradual = size < state.unread * spread
    return Jump(
        suspect=suspect,
        abrupt=size > maximum(SIGNIFICANT * innovation.std, 2 * innovation.resolution, growth),
        gradual=gradual,
        large=large,
        soared=soared,
        implausible=implausible,
        doubts=suspect * (agrees * state.doubts + 1),
        first=ca.if_else(agrees, state.first, reading),
    )


def is_credible(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, jump: Jump) -> ca.SX:
    """Whether the reading is no jump, or one that its own sensor, the `support` or another signal bears out."""
    unrefuted = evidence.support >= -DECISIVE
    lasted = _lasted(state, evidence, prior, innovation, jump)
    alone = all_of(unrefuted, any_of(none_of(jump.suspect), lasted, evidence.support > DECISIVE))
    return any_of(alone, all_of(unrefuted, _witnessed(state, evidence, prior, innovation, jump, alone)))


def may_end_scale(state: State, evidence: Evidence, prior: Prior) -> ca.SX:
    """Whether a jump to one exact value is to be taken for the end of the scale, and not for a dead sensor.

    So it is if it crosses a limit, or tops all earlier readings: a lost signal falls, and a transmitter that is made to
    fail upwards is meant to be acted on.
    """
    has_past = any_of(state.changes > 0, known(prior.high), evidence.reading > state.greatest)
    greatest = maximum(state.greatest, first_known(prior.high, state.greatest))
    tops_all = all_of(has_past, evidence.reading >= greatest, none_of(prior.hindsight))
    return any_of(evidence.alarming, tops_all)


def _has_level(prior: Prior) -> ca.SX:
    """Whether the signal is known to lie well away from zero, so that multiples of its level mean something."""
    return ca.fabs(prior.center) > 2 * prior.spread


def _collapsed(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, gate: ca.SX) -> ca.SX:
    """Whether the signal has suddenly lost nine tenths of its level, and is not known to go there."""
    tenth = ca.fabs(innovation.expected) / 10
    low = first_known(prior.low, prior.center, state.least)
    high = first_known(prior.high, prior.center, state.greatest)
    goes_there = any_of(all_of(low < tenth, high > -tenth), none_of(known(innovation.spread)))
    sudden = innovation.size > ca.if_else(known(prior.low), innovation.noise_gate / 2, gate)
    return all_of(ca.fabs(evidence.reading) < tenth, sudden, none_of(goes_there))


def _lasted(state: State, evidence: Evidence, prior: Prior, innovation: Innovation, jump: Jump) -> ca.SX:
    """Whether the readings since the jump are those of a live sensor."""
    movement = ca.fabs(evidence.reading - jump.first)
    # A dead sensor jumps to one exact value. So does a feed, a signal without noise or rounding, a rounded one that
    # went unread, and one that runs to the end of its scale.
    exact = innovation.resolution <= NEGLIGIBLE * innovation.spread
    rests = all_of(none_of(innovation.noisy), any_of(exact, jump.gradual))
    at_end = any_of(evidence.reading >= prior.top, evidence.reading <= prior.bottom)
    may_be_end = may_end_scale(state, evidence, prior)
    may_be_still = any_of(prior.may_rest, at_end, all_of(none_of(jump.large), any_of(rests, may_be_end)))
    persisted = any_of(movement > 0, all_of(may_be_still, none_of(jump.implausible)))
    # A lost or runaway signal can have noise too, so it must go on moving as a plant would. That is not asked where
    # the plant had the time to get there, or where it may be the usual level that is wrong.
    evolved = all_of(jump.doubts >= 3, movement > maximum(innovation.size / 10, SMALL_JUMP * innovation.spread))
    has_past = any_of(state.count > 0, known(prior.low))
    ratio_counts = any_of(_has_level(prior), none_of(jump.soared))
    impossible = all_of(jump.implausible, has_past, none_of(jump.gradual), ratio_counts)
    return ca.if_else(impossible, evolved, all_of(jump.doubts >= 2 + prior.hindsight, persisted))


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
    # A feed can stop, and so can whatever has a limit that is now crossed.
    possible = all_of(any_of(prior.may_rest, evidence.alarming), none_of(jump.soared))
    shown = any_of(all_of(plausible, ca.sum1(noticeable) > 0), all_of(possible, ca.sum1(significant) > 0))
    return all_of(shown, jump.doubts <= WITNESS_STEPS)
