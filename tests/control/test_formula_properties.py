"""Seeded random formulas, against Python's own evaluation of the same text."""

import math
import random
import re

import numpy as np
import pytest

from gpmpc import SettingsError
from gpmpc.control.formulas import Formula, as_quantity

WORDS = [
    "a",
    "b2",
    "_0",
    "e",
    "E3",
    "j",
    "True",
    "None",
    "in",
    "lambda",
    "max",
    "exp",
    "µ",
    "μ",
    "ﬁ",
    "fi",
    "温度",
    "गति",
]
PHRASES = [
    "a - e",
    "50% solids",
    "pump#2",
    "FT-101.PV",
    "2",
    "it's",
    'a"b',
    "a\\n",
    "two\nlines",
    "a`b",
    "`",
    " a",
    "(a",
]
FUNCTIONS = {"sqrt": math.sqrt, "exp": math.exp, "log": math.log, "tanh": math.tanh, "abs": abs, "min": min, "max": max}
NUMBERS = ["2", "3", "0.5", ".25", "3.", "1e-1", "2.E0", "1_0"]


def random_values(rng):
    return {name: rng.uniform(0.5, 3) for name in WORDS + PHRASES}


def random_tokens(rng, depth):
    """Each token as a formula has it, and as Python does. Brackets are often left out, so precedence counts."""

    def both(*texts):
        return [(text, text) for text in texts]

    kind = rng.choice(["signal", "signal", "number"] if depth == 0 else ["sign", "brackets", "call", *["binary"] * 4])
    if kind == "signal":
        name = rng.choice(WORDS + PHRASES)
        bare = name in WORDS and rng.random() < 0.8
        return [(name if bare else f"`{name.replace('`', '``')}`", f"values[{name!r}]")]
    if kind == "number":
        return both(rng.choice(NUMBERS))
    first = random_tokens(rng, rng.randrange(depth))
    second = random_tokens(rng, depth - 1)
    if kind == "sign":
        return both(rng.choice("+-")) + first
    if kind == "brackets":
        return both("(") + second + both(")")
    if kind == "binary":
        return first + both(rng.choice(["+", "-", "*", "/", "**"])) + second
    name = rng.choice(list(FUNCTIONS))
    return both(name, "(") + first + (both(",") + second if name in ("min", "max") else []) + both(")")


def by_python(tokens, values):
    """`None` where Python gives no moderate real number."""
    code = " ".join(f"float({text})" if text in NUMBERS else text for _, text in tokens)
    try:
        value = eval(code, FUNCTIONS | {"values": values})
    except (ArithmeticError, SyntaxError, TypeError, ValueError):
        return None
    return value if isinstance(value, float) and abs(value) < 1e6 else None


def by_gpmpc(text, values):
    formula = Formula.compile(text, list(values))
    return formula(np.array([[values[name] for name in formula.signals]]))[0]


@pytest.mark.parametrize("seed", range(3))
def test_random_formula_has_pythons_value(seed):
    rng = random.Random(seed)
    compared = 0
    for _ in range(250):
        values = random_values(rng)
        tokens = random_tokens(rng, rng.randint(1, 4))
        text = "".join(rng.choice(["", " ", "\t"]) + own for own, _ in tokens)
        wanted = by_python(tokens, values)
        constant = wanted == by_python(tokens, random_values(rng))
        if wanted is not None and not constant:
            assert by_gpmpc(text, values) == pytest.approx(wanted, rel=1e-9, abs=1e-12), text
            compared += 1
    assert compared > 150


@pytest.mark.parametrize("seed", range(3))
def test_formula_with_a_stray_token_is_refused(seed):
    strays = [*"#$?^%&|~@=<>;:![]{}'\"()\0", "//", "if", "unknown", "a", "`a`", "1j", "1e999", "9" * 400, "\udc80"]
    rng = random.Random(seed)
    for _ in range(250):
        tokens = [own for own, _ in random_tokens(rng, rng.randint(1, 3))]
        tokens.insert(rng.randint(0, len(tokens)), rng.choice(strays))
        text = " ".join(tokens)
        # A signal in front of a sign makes a sum.
        if not re.search(r"(^|[-+*/(,] )`?a`? [-+]", text):
            with pytest.raises(SettingsError):
                Formula.compile(text, WORDS + PHRASES)


def test_random_text_is_refused_or_read_as_python_reads_it():
    rng = random.Random(0)
    values = {"a": 1.3, "b": 0.7, "ab": 2.9, "e": 1.7}
    read = 0
    for _ in range(3000):
        text = "".join(rng.choices("aaabbe12.++--**/()  ,#_'\\\n", k=rng.randint(1, 6)))
        try:
            value = by_gpmpc(text, values)
        except SettingsError:
            continue
        assert not set(text) & set("#',")
        if math.isfinite(value):
            assert value == pytest.approx(eval(text.strip(), dict(values))), text
            read += 1
    assert read > 200


def test_coefficients_of_any_names_make_their_sum():
    rng = random.Random(0)
    for _ in range(100):
        values = random_values(rng)
        coefficients = {name: rng.uniform(-2, 2) * 10 ** rng.randint(-7, 2) for name in rng.sample(list(values), 3)}
        wanted = sum(coefficient * values[name] for name, coefficient in coefficients.items())
        assert by_gpmpc(as_quantity(coefficients), values) == pytest.approx(wanted)


@pytest.mark.parametrize(
    "text", ["", "`a", "r`a`", "(" * 500 + "a" + ")" * 500, "-" * 9000 + "a", "a+" * 9000 + "a"], ids=len
)
def test_empty_unclosed_or_endless_formula_is_refused(text):
    with pytest.raises(SettingsError):
        Formula.compile(text, ["a"])
