"""A dynamic model with hidden states: one `Response` for each output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import casadi as ca
import numpy as np

from gpmpc.data.archive import Tree
from gpmpc.data.signals import freeze_arrays
from gpmpc.dynamics.biases import on_slow_modes
from gpmpc.dynamics.learned import LearnedModel
from gpmpc.dynamics.memory import Memory
from gpmpc.dynamics.response import CORNER, CURVE, CURVE_RATE, NO_LIMIT, Response
from gpmpc.dynamics.rest import Rest, Start
from gpmpc.dynamics.stages import Causes, Term
from gpmpc.gp.belief import Belief
from gpmpc.symbolic import Array, gather, sparse


@dataclass(frozen=True, eq=False)
class Channel:
    """One output's fitted response and its noise, in internal units.

    Attributes:
        amplitudes: Of the GP on the state, in step sizes, and then of the GP on each given signal.
        process_noise: Its variance for each state.
        sensor_noise: Its variance.
        wander: The pole and the variance of a slow error that adds to the output, or nothing. It is a further state.
    """

    response: Response
    weights: Array
    belief: Belief
    amplitudes: Array
    process_noise: Array
    sensor_noise: float
    wander: Array

    def __post_init__(self) -> None:
        freeze_arrays(self, "weights", "amplitudes", "process_noise", "wander")

    @property
    def size(self) -> int:
        """The number of its states."""
        return self.response.order + bool(len(self.wander))

    @property
    def noises(self) -> Array:
        """The variance of each of its states' noise."""
        return np.r_[self.process_noise, self.wander[1:] * (1 - self.wander[:1] ** 2)]


class _Place(NamedTuple):
    """Where a channel's states, delayed signals and weights lie in the model's."""

    states: list[int]
    given: list[int]
    first_weight: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StateSpaceModel(LearnedModel):
    """The state holds each channel's own, and then the given signals' values over their dead times.

    Attributes:
        noise_mixing: From the independent noises to those of the states, if outputs share some of their error.
    """

    stored_as = "state-space"

    channels: tuple[Channel, ...]
    noise_mixing: Array | None = None

    def __post_init__(self) -> None:
        if self.noise_mixing is not None:
            freeze_arrays(self, "noise_mixing")

    @property
    def kind(self) -> str:
        return "linear" if all(channel.response.is_linear for channel in self.channels) else "state-space"

    @property
    def state_size(self) -> int:
        return self._hidden + len(self._memory)

    @property
    def lead(self) -> int:
        return self._memory.lead

    @property
    def process_variances(self) -> Array:
        return np.concatenate([channel.noises for channel in self.channels])

    @property
    def sensor_variances(self) -> Array:
        return np.array([channel.sensor_noise for channel in self.channels])

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([channel.weights for channel in self.channels])

    @property
    def beliefs(self) -> tuple[Belief, ...]:
        return tuple(channel.belief for channel in self.channels)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        terms = []
        for channel, place in self._placed():
            response, parts = channel.response, channel.response.parts
            if response.basis.size:
                used = (place.states[: response.order] + place.given)[: response.basis.shape[1]]
                amplitudes = channel.amplitudes[0] * response.step_sizes
                terms.append(
                    Term(response.kernel, response.basis, used, place.first_weight + parts.state_gp, amplitudes)
                )
            for signal in range(len(place.given) * bool(response.input_knots.size)):
                knots, weights = response.input_knots[signal, :, None], place.first_weight + parts.input_gps[[signal]]
                terms.append(Term(CURVE, knots, [place.given[signal]], weights, channel.amplitudes[[1 + signal]]))
        return tuple(terms)

    def advance(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        values, gps, following = ca.vertcat(state, inputs, disturbances), iter(causes.gps), []
        for channel, place in self._placed():
            response, own, given = channel.response, state[place.states], values[place.given]
            change = next(gps) if response.basis.size else 0
            if response.input_knots.size:
                given += ca.vcat([next(gps) for _ in place.given])
            linear = gather(causes.weights, place.first_weight + response.parts.linear)
            following += [linear @ ca.vertcat(own[: response.order], given, 1) + change]
            following += [pole * own[-1] for pole in channel.wander[:1].tolist()]
        memory = self._memory.shifted(state[self._hidden :, :], ca.vertcat(inputs, disturbances), None)
        noises = causes.noises if self.noise_mixing is None else sparse(self.noise_mixing) @ causes.noises
        return ca.vertcat(ca.vcat(following) + noises, memory)

    def read(self, state: ca.SX, inputs: ca.SX, disturbances: ca.SX, causes: Causes) -> ca.SX:
        outputs = []
        for (channel, place), bias in zip(self._placed(), ca.vertsplit(causes.biases), strict=True):
            response, own = channel.response, state[place.states]
            readout, bends = (gather(causes.weights, place.first_weight + part) for part in response.parts[-2:])
            output = ca.dot(readout, ca.vertcat(own[: response.order], 1))
            if response.output_knots.size:
                # In one dimension the kernel needs no square root, which halves its cost in a control step.
                distances = ca.fabs(CURVE_RATE * output - ca.DM(CURVE_RATE * response.output_knots))
                output += ca.dot(bends, (1 + distances) * ca.exp(-distances))
            for sign, limit in zip((-1, 1), response.limits, strict=True):
                if abs(limit) < NO_LIMIT:
                    beyond = sign * (output - limit)
                    output -= sign * (beyond + ca.sqrt(beyond**2 + CORNER**2)) / 2
            outputs.append(output + ca.sum1(own[response.order :, :]) + bias)
        return ca.vcat(outputs)

    def place_biases(self, a: Array, b: Array, c: Array) -> Array:
        """On the slow modes of each output's own response. A wander is noise, however slow."""
        entry = np.zeros(c.T.shape)
        for output, (channel, place) in enumerate(self._placed()):
            own = place.states[: channel.response.order]
            entry[own, output] = on_slow_modes(a[np.ix_(own, own)], c[np.ix_([output], own)])[:, 0]
        return entry

    def initial_state(self, rows: Array) -> Start:
        return self._rest.state(rows[-1], np.r_[np.zeros(self._hidden), rows.flat[self._memory.cells(rows)]])

    def with_weights(self, weights: Sequence[Array], beliefs: Sequence[Belief]) -> Self:
        groups = zip(self.channels, weights, beliefs, strict=True)
        return replace(self, channels=tuple(replace(old, weights=own, belief=belief) for old, own, belief in groups))

    def describe(self) -> list[str]:
        return [
            f"{name}: {channel.response}, sensor noise {spread * channel.sensor_noise**0.5:.3g}"
            for name, spread, channel in zip(self.outputs.names, self.outputs.spread, self.channels, strict=True)
        ] + ["the outputs share slow errors, so a reading of one corrects the others"] * (self.noise_mixing is not None)

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        """The inverse of `dataclasses.asdict`."""
        # Older files say where each bias acts, which now follows from the equations.
        stored: list[Tree] = [{name: own[name] for name in own if name != "bias_entry"} for own in tree["channels"]]
        channels = (
            Channel(response=Response(**own.pop("response")), belief=Belief(**own.pop("belief")), **own)
            for own in stored
        )
        return cls._restored(tree, channels=tuple(channels))

    def _delays(self) -> list[tuple[int, ...]]:
        return [channel.response.delays for channel in self.channels]

    @property
    def _hidden(self) -> int:
        return sum(channel.size for channel in self.channels)

    @cached_property
    def _memory(self) -> Memory:
        taps = [tap for delays in self._delays() for tap in enumerate(delays, len(self.outputs))]
        return Memory.holding(taps, len(self.outputs), len(self.signals))

    @cached_property
    def _rest(self) -> Rest:
        variances = [np.r_[np.ones(own.response.order), own.wander[1:]] for own in self.channels]
        steps = [np.r_[own.response.step_sizes, np.ones(len(own.wander[1:]))] for own in self.channels]
        known = np.zeros(len(self._memory))
        return Rest(self, np.concatenate([*variances, known]), np.concatenate([*steps, known + np.inf]))

    def _placed(self) -> Iterator[tuple[Channel, _Place]]:
        first_state = first_weight = 0
        for channel in self.channels:
            taps = self._memory.positions(enumerate(channel.response.delays, len(self.outputs)))
            states = list(range(first_state, first_state + channel.size))
            yield channel, _Place(states, [self._hidden + tap for tap in taps], first_weight)
            first_state, first_weight = first_state + channel.size, first_weight + len(channel.weights)
