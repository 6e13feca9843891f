import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clearfit import InputError, trace_expression
from clearfit.trace.operations import FUNCTIONS


def test_textbook_value():
    trace = trace_expression("x**2*y + y + 2", x=3, y=4)
    assert trace.value == 42
    assert trace.gradients == {"x": 24, "y": 10}


def test_contributions_add_up_at_a_shared_node():
    text = trace_expression("x**2*y + y + 2", x=3, y=4).to_text()
    assert "grad: 1 + 9 = 10" in text
    assert "∂f/∂y = (∂f/∂v₃)·1 + (∂f/∂v₂)·v₁ = 1·1 + 1·9 = 1 + 9 = 10" in text


def test_a_repeated_part_is_one_node():
    trace = trace_expression("(2*x + 1)*(2*x + 1)", x=3)
    assert (trace.value, trace.gradients) == (49, {"x": 28})
    assert [step.definition for step in trace.steps if step.operands] == [
        "2·x",
        "v_{1} + 1",
        "v_{2}·v_{2}",
    ]


def slope(text, name, point, step=1e-20):
    """The complex-step derivative, which has no cancellation error."""
    import cmath

    names = {**vars(cmath), "sigmoid": lambda z: 1 / (1 + cmath.exp(-z))}
    return eval(text, names, point | {name: point[name] + step * 1j}).imag / step


def combined(parts):
    binary = st.sampled_from(
        ["({} + {})", "({} - {})", "({} * {})", "({} / (1 + {}**2))", "(2 + sin({}))**tanh({})"]
    )
    unary = st.sampled_from(
        ["(-{})", "sigmoid({})", "cos({})", "log(1 + {}**2)", "sqrt(2 + {}**2)", "exp(sin({}))"]
    )
    return st.builds(str.format, binary, parts, parts) | st.builds(str.format, unary, parts)


@settings(max_examples=100)
@given(
    st.recursive(st.sampled_from(["x", "y", "2", "0.5"]), combined, max_leaves=8),
    st.floats(-2, 2),
    st.floats(-2, 2),
)
def test_gradients_match_the_complex_step(text, x, y):
    trace = trace_expression(text, x=x, y=y)
    expected = {name: slope(text, name, {"x": x, "y": y}) for name in "xy"}
    assert trace.gradients == pytest.approx(expected, abs=1e-9)
    assert trace.to_svg().count("<rect") > 1


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_the_slope_of_its_values(name):
    above, below = (trace_expression(f"{name}(x)", x=0.7 + h).value for h in (1e-6, -1e-6))
    gradient = trace_expression(f"{name}(x)", x=0.7).gradients["x"]
    assert gradient == pytest.approx((above - below) / 2e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("text", "point", "value", "gradients"),
    [
        ("x^2 + 1", {"x": 3}, 10, {"x": 6}),
        (" 2 × x² − x ÷ 3\n", {"x": 3}, 17, {"x": 12 - 1 / 3}),
        ("ln(e**θ)", {"θ": 2}, 2, {"θ": 1}),
        ("ReLU(x) + pi", {"x": 0, "unused": 1}, math.pi, {"x": 0, "unused": 0}),
        ("x**3", {"x": -2}, -8, {"x": 12}),
        ("x**0 + 0**y", {"x": 0, "y": 2}, 1, {"x": 0, "y": 0}),
        ("x*sqrt(0)", {"x": 1}, 0, {"x": 0}),
        (
            "expression*f + v1",
            {"expression": 2, "f": 3, "v1": 1},
            7,
            {"expression": 3, "f": 2, "v1": 1},
        ),
        ("e", {"e": 5}, 5, {"e": 1}),
        ("-2", {}, -2, {}),
    ],
)
def test_expressions_as_people_type_them(text, point, value, gradients):
    trace = trace_expression(text, **point)
    assert trace.value == pytest.approx(value)
    assert trace.gradients == pytest.approx(gradients)
    assert trace.to_latex().isascii()


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("x-(x-1)", "x − (x − 1)"),
        ("(x+1)/(x*2)", "(x + 1)/(x·2)"),
        ("(-x)**2", "(−x)²"),
        ("-(x+1)", "−(x + 1)"),
    ],
)
def test_the_title_keeps_the_brackets_that_matter(text, title):
    assert trace_expression(text, x=2).to_text().splitlines()[0].endswith(f"f = {title}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("2x", r"Write every product with \*"),
        ("(x + 1", "brackets"),
        ("x + z", "uses z, which has no value"),
        ("tan(x)", "no function tan"),
        ("log(x, 2)", "one argument"),
        ("x // 2", "not arithmetic"),
        ("x.real", "not arithmetic"),
        ("x if x else 1", "not arithmetic"),
        ("x # note", "'#'"),
        ("__import__('os')", "not arithmetic"),
        ("log(x - 1)", r"log\(0\) has no value"),
        ("1/(x - 1)", "divisor"),
        ("(-x)**0.5", "negative base"),
        ("sqrt(x - 1)", "has no slope"),
        ("9**9**9**9", "too large"),
        ("1e999", "too large"),
        ("9" * 1000, "too large"),
        ("x+" * 2000, "limit is 2,000"),
        ("(" * 900 + "x" + ")" * 900, "nested"),
        ("-" * 1900 + "x", "nested"),
    ],
    ids=lambda text: text[:16],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        trace_expression(text, x=1)


@pytest.mark.parametrize("value", ["three", math.nan, [1, 2], None])
def test_a_value_must_be_one_number(value):
    with pytest.raises(InputError, match="x must"):
        trace_expression("x", x=value)


@settings(max_examples=300)
@given(
    st.text()
    | st.lists(st.sampled_from([*"xy0129.e+-*/^(), _j²", "log(", "**", "True", "not "])).map(
        "".join
    )
)
def test_any_text_gives_a_result_or_a_message(text):
    try:
        trace = trace_expression(text, x=0.0, y=-1.5)
    except InputError:
        return
    assert math.isfinite(trace.value)
    assert trace.to_markdown().startswith("# ")


def test_a_raised_exponent_is_read_whole():
    assert trace_expression("x³⁻¹", x=3).gradients == {"x": 6}


def test_the_constant_pi_is_not_a_variable_of_that_letter():
    assert trace_expression("pi*π", π=3).gradients == {"π": math.pi}


def test_a_reserved_word_is_named():
    with pytest.raises(InputError, match="lambda is a reserved word"):
        trace_expression("lambda*w**2", **{"lambda": 2, "w": 3})
