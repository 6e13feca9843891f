import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "augmentation.py"


def test_shifts_remove_a_fifth_of_the_mistakes(shared_data):
    error_rates = runpy.run_path(str(EXAMPLE))["error_rates"]
    errors = error_rates(shared_data / "tables" / "mnist_5k.csv.gz")
    assert errors["as they are"] < 0.2
    assert errors["shifted"] < 0.8 * errors["as they are"]
