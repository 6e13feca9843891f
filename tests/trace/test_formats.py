import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.special import expit

from clearfit import trace_expression, trace_step
from clearfit.trace.activations import FORMULAS, activation_plot, activation_table, properties
from clearfit.trace.blocks import Equations
from clearfit.trace.exercise import make_exercise

FUNCTIONS = {
    **vars(math),
    "sigmoid": expit,
    "identity": lambda z: z,
    "relu": lambda z: max(z, 0),
    "leaky_relu": lambda z: max(z, z / 100),
    "silu": lambda z: z * expit(z),
    "step": lambda z: z > 0,
    "sign": np.sign,
    "pow": pow,
}
AS_PYTHON = str.maketrans(
    {"−": "-", "·": "*", "×": "*", "^": "**", "½": "0.5", "≤": "<="}
    | dict(zip("{}[]", "()()", strict=True))
)


def worked_out(formula, **names):
    return eval(re.sub(r"\|(.*?)\|", r"abs(\1)", formula).translate(AS_PYTHON), FUNCTIONS, names)


@pytest.fixture
def traces(random_network):
    endings = [
        ("softmax", "log_loss"),
        ("softmax", "squared_error"),
        ("sigmoid", "log_loss"),
        ("exp", "squared_error"),
    ]
    cases = [
        *((name, name, "squared_error") for name in FORMULAS),
        *(("tanh", *end) for end in endings),
    ]
    found = []
    for hidden, last, loss in cases:
        network, x = random_network([2, 3, 2], [hidden, last])
        found.append(network.trace(x, [0, 1], loss))
    for kind in ("lms", "perceptron", "logistic"):
        found.append(trace_step(kind, [1.5, -2], -1, [0.3, 0.1], 0.2, l1=0.4, l2=0.7))
    every_operation = (
        "sqrt(x)**y/(x - y) - abs(y)*cos(x) + log(x)*sin(-y) + exp(-9*x) + silu(tanh(y))"
    )
    return [*found, trace_expression(every_operation, x=2.5, y=-0.5)]


def test_the_numbers_put_into_each_formula_give_its_result(traces):
    checked = 0
    for trace in traces:
        for line in (
            line for block in trace.blocks() if isinstance(block, Equations) for line in block.lines
        ):
            for numbers in line[2:-1]:
                assert worked_out(numbers) == pytest.approx(
                    worked_out(line[-1]), rel=1e-4, abs=2e-5
                ), line
                checked += 1
    assert checked > 500


def test_every_format_is_well_formed(traces, textbook):
    for shown in [*traces, textbook, activation_table(), make_exercise(loss="log_loss").worksheet]:
        latex = shown.to_latex(standalone=True)
        assert latex.isascii()
        assert latex.count("{") == latex.count("}")
        assert latex.count("$") % 2 == 0
        assert sorted(re.findall(r"\\begin(\{.*?\})", latex)) == sorted(
            re.findall(r"\\end(\{.*?\})", latex)
        )
        ElementTree.fromstring(f"<page>{shown._repr_html_()}</page>")
        assert not re.search(r"[_^]\{|\$", shown.to_text() + shown.to_html())
        assert shown.to_markdown().count("$$") % 2 == 0


def test_each_format_runs_through_to_the_updated_weights(textbook):
    trace = textbook.trace([0.05, 0.1], 0.01)
    assert "z₁⁽¹⁾ = w₁,₁⁽¹⁾·x₁ + w₁,₂⁽¹⁾·x₂ + b₁⁽¹⁾ = 0.15·0.05 + 0.2·0.1 + 0.35 = 0.3775" in str(
        trace
    )
    for text in trace.to_text(), trace.to_markdown(), trace.to_latex(), trace.to_html():
        assert all(number in text for number in ["0.59327", "0.274811", "0.082167", "0.358916"])


def test_a_large_network_is_written_out_in_part(random_network):
    network, x = random_network([784, 100, 10], ["relu", "softmax"])
    text = network.trace(x, 3, "log_loss").to_text()
    assert "The first 8 of 100 neurons" in text
    assert len(text) < 100_000
    assert "79,510 parameters" in str(network)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sigmoid", (0, 1, 0.25, "both sides", False)),
        ("tanh", (-1, 1, 1, "both sides", True)),
        ("relu", (0, math.inf, 1, "below 0", False)),
        ("leaky_relu", (-math.inf, math.inf, 1, "no", False)),
        ("silu", (-0.278, math.inf, 1.1, "below 0", False)),
    ],
)
def test_properties_of_the_activations(name, expected):
    assert properties(name) == expected
    for z in (-0.8, 1.3):
        assert worked_out(FORMULAS[name].value, z=z) == pytest.approx(FUNCTIONS[name](z))


def test_the_plot_shows_each_activation_with_its_slope():
    panel = activation_plot().axes[list(FORMULAS).index("tanh")]
    z, slopes = panel.lines[-1].get_data()
    np.testing.assert_allclose(slopes, np.cosh(z) ** -2.0, atol=1e-12)
