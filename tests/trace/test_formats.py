import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from clearfit import Network, trace_expression, trace_step
from clearfit.maths.activations import ACTIVATIONS, ELEMENT_WISE, Tanh
from clearfit.trace.activations import activation_plot, activation_table, formulas_of, properties
from clearfit.trace.blocks import Equations, Paragraph, Table
from clearfit.trace.exercise import BLANK, make_exercise
from clearfit.trace.working import Working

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
        *((name, name, "squared_error") for name in ACTIVATIONS),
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


def lines_of(blocks):
    return [line for block in blocks if isinstance(block, Equations) for line in block.lines]


def check_working(blocks, digits=6):
    """Work out each form that has numbers, as a reader would. Returns how many there were."""
    forms = [(numbers, line) for line in lines_of(blocks) for numbers in line[2:-1]]
    for numbers, line in forms:
        expected = pytest.approx(worked_out(line[-1]), rel=1.1 * 10 ** (1 - digits), abs=0)
        assert worked_out(numbers) == expected, line
        assert not re.search(r"[·/+−] ?−", numbers), line
    return len(forms)


def test_the_numbers_put_into_each_formula_give_its_result(traces):
    assert sum(check_working(trace.blocks()) for trace in traces) > 500


@given(
    st.sampled_from(["sigmoid", "tanh", "silu"]),
    st.sampled_from(["sigmoid", "softmax"]),
    st.sampled_from(["squared_error", "log_loss"]),
    st.floats(1, 60),
    st.integers(4, 6),
)
def test_the_working_of_saturated_units_adds_up(random_network, hidden, last, loss, gain, digits):
    network, x = random_network([2, 3, 2], [hidden, last])
    steep = Network([gain * matrix for matrix in network.weights], network.biases, [hidden, last])
    stages = Working(steep.trace(x, [0, 1], loss), digits).stages()
    assert check_working([block for stage in stages for block in stage.blocks], digits) > 30


def test_a_subtraction_of_near_equals_gets_the_digits_that_it_needs():
    network = Network([[[14.8]]], [0], "sigmoid")
    for trace in network.trace([1], 1, "log_loss"), trace_step("logistic", [1], 1, [14.8]):
        assert "sigmoid(14.8) = 0.9999996" in trace.to_text()
        assert "0.99999962637 − 1 = −3.7363×10⁻⁷" in trace.to_text(200)
        assert check_working(trace.blocks()) >= 7
    trace = trace_expression("x*y - x*z", x=2, y=1234.5678, z=1234.5677)
    assert check_working(trace.blocks()) == 9


def test_numbers_that_cannot_give_the_result_are_left_out():
    text = trace_step("logistic", [1], 0, [50]).to_text()
    assert "L = −(y·log(p) + (1 − y)·log(1 − p)) = 50\n" in text


def test_a_network_s_step_says_what_it_leaves_out(textbook):
    assert "no penalty, momentum or Adam" in textbook.trace([0, 1], 1).to_text(1000)


def test_an_activation_with_no_written_formula_stands_as_its_name(monkeypatch):
    for table in ACTIVATIONS, ELEMENT_WISE:
        monkeypatch.setitem(table, "squash", Tanh())
    assert "squash′(z)" in activation_table().to_text(200)
    assert activation_plot().axes[len(ACTIVATIONS) - 1].get_title().startswith("squash")
    assert formulas_of("squash").derivative.compute(0.5, None) == pytest.approx(np.cosh(0.5) ** -2)


@pytest.mark.parametrize(
    ("sizes", "activation", "loss"),
    [
        ([2, 2, 1], "sigmoid", "squared_error"),
        ([2, 2, 2, 1], "relu", "log_loss"),
        ([3, 2, 3], "tanh", "log_loss"),
    ],
)
def test_a_worksheet_has_a_blank_and_a_formula_for_each_answer(sizes, activation, loss):
    exercise = make_exercise(sizes, 3, activation, loss)
    sheet = exercise.worksheet.blocks()
    prose = " ".join(block.text for block in sheet if isinstance(block, Paragraph))
    rows = [row for block in sheet if isinstance(block, Table) for row in block.rows]
    asked = sum(cell == BLANK for row in rows for cell in row)
    answers = [line[0] for line in lines_of(exercise.answer_key.blocks())]
    assert asked == len([name for name in answers if not name.startswith("∂L/∂a")])
    assert "$L = " in prose
    assert "neuron $j$ of layer $l$" in prose
    defined = {line[0] for line in lines_of(sheet)}
    assert defined >= {f"δ_{{j}}^{{({layer})}}" for layer in range(1, len(sizes))}
    assert defined >= {"z_{j}^{(l)}", "∂L/∂w_{j,i}^{(l)}", f"{activation}(z)", f"{activation}′(z)"}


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
        assert worked_out(formulas_of(name).definition, z=z) == pytest.approx(FUNCTIONS[name](z))


def test_the_plot_shows_each_activation_with_its_slope():
    panel = activation_plot().axes[list(ACTIVATIONS).index("tanh")]
    z, slopes = panel.lines[-1].get_data()
    np.testing.assert_allclose(slopes, np.cosh(z) ** -2.0, atol=1e-12)
