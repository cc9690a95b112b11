"""Which effects of the inputs on the outputs a log supports, as `causality.find_support` found them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from gpmpc.data.archive import Tree


@dataclass(frozen=True)
class Excitation:
    """How one input moved in a log, and what that shows.

    Attributes:
        independent: Whether it made moves that no other signal dictated.
        feedback: The outputs that it answered.
        follows: The input or disturbance that dictated it, if one did.
        effects: The outputs that it is shown to move. In a closed loop each has the sign of its gain, and else 0.
    """

    independent: bool
    feedback: list[str] = field(default_factory=list)
    follows: str | None = None
    effects: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        answered = ", ".join(self.feedback)
        if self.independent:
            moves = f"answered {answered} (feedback), also moved independently" if answered else "moved independently"
            effects = f"and has an effect on {', '.join(self.effects)}" if self.effects else "but shows no effect"
            return f"{moves}, {effects}"
        if answered:
            return f"answered {answered} (feedback), with too few moves of its own to show an effect"
        return (
            f"moved only together with {self.follows}, so its own effect is unknown" if self.follows else "never moved"
        )

    @property
    def remedy(self) -> str:
        """The test that would show the effects of this input."""
        if self.feedback and not self.independent:
            loop = " or ".join(self.feedback)
            return f"step the set point of {loop} several times, add dither to the input, or step it in manual"
        if self.follows:
            return f"step the input while {self.follows} is steady"
        return "step the input up and down several times, far enough to move the outputs well beyond their noise"


@dataclass(frozen=True)
class Support:
    """The finding for each input of a log. Without any, every effect is taken on trust."""

    inputs: dict[str, Excitation] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)

    @classmethod
    def from_tree(cls, tree: Tree) -> "Support":
        """The inverse of `dataclasses.asdict`."""
        return cls({name: Excitation(**own) for name, own in tree["inputs"].items()}, tree["outputs"])

    @property
    def warnings(self) -> list[str]:
        """The outputs that cannot be controlled, or else the inputs that cannot be used."""
        if unmoved := [name for name in self.outputs if not self.covers([name])]:
            return [self.lack(unmoved)]
        return [
            f"A controller will not steer with {name}, which {own}. To use it, {own.remedy}."
            for name, own in self.inputs.items()
            if not own.effects
        ]

    @property
    def fed_back(self) -> set[str]:
        """The outputs that some input answered."""
        return {output for own in self.inputs.values() for output in own.feedback}

    def covers(self, outputs: Collection[str]) -> bool:
        """Whether some input can be trusted to move one of these outputs."""
        return not self.inputs or any(own.effects.keys() & outputs for own in self.inputs.values())

    def left_out(self, output: str) -> list[str]:
        """The inputs to take out of a controller's model of this output: they moved independently, to no effect.

        The other unsupported inputs may well have an effect. A model keeps them, and a controller holds them.
        A model with no supported effect at all serves only for forecasts, and keeps every input.
        """
        if not any(own.effects for own in self.inputs.values()):
            return []
        return [name for name, own in self.inputs.items() if own.independent and output not in own.effects]

    def without(self, inputs: Collection[str]) -> "Support":
        """With the effects of these inputs withdrawn, since their own moves were too few to fit a model on."""
        withdrawn = {name: replace(self.inputs[name], independent=False, effects={}) for name in inputs}
        return replace(self, inputs=self.inputs | withdrawn)

    def lines(self) -> list[str]:
        """A heading, and a line for each input."""
        findings = [f"  {name} {own}" for name, own in self.inputs.items()]
        return ["What the log shows of each input", *findings] if findings else []

    def lack(self, outputs: Sequence[str]) -> str:
        """Why these outputs cannot be controlled, and what test to run."""
        tests: dict[str, list[str]] = {}
        for name, own in self.inputs.items():
            tests.setdefault(own.remedy, []).append(name)
        causes = " ".join(f"{name} {own}." for name, own in self.inputs.items())
        remedies = " ".join(f"For {', '.join(names)}: {remedy}." for remedy, names in tests.items())
        return f"The log supports no effect of any input on {' or '.join(outputs)}. {causes} Log a test. {remedies}"
