import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
CONCLUSIONS = {
    "1_learning_rate": ["Above the limit: "],
    "2_polynomial_overfitting": ["degree 14: training error 0.000"],
    "3_ridge_and_lasso": ["0 of 10 weights are exactly 0", "7 of 10 weights are exactly 0"],
    "4_separable_classes": ["SeparationWarning"],
    "5_and_or_xor": [
        "AND by a perceptron: 4 of 4",
        "converged: False",
        "XOR by a hidden layer: 4 of 4",
        "(x, x²): 11 of 11",
    ],
    "6_backpropagation": ["First try. Layer 1 is wrong", "Second try. Every gradient is right."],
    "7_vanishing_gradients": ["vanishing_gradients", "dead_units"],
}


@pytest.mark.parametrize("lesson", sorted(EXAMPLES.glob("[0-9]*.py")), ids=lambda path: path.stem)
def test_a_lesson_reaches_its_conclusion_and_ends_in_a_picture(
    lesson, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    runpy.run_path(str(lesson))
    printed = capsys.readouterr().out
    for conclusion in CONCLUSIONS[lesson.stem]:
        assert conclusion in printed
    (picture,) = tmp_path.glob("*.png")
    assert plt.imread(picture).std() > 0.02
