import pytest

import clearfit
from clearfit import InputError

BIKE = "bike_sharing_hour.csv.gz"
# File, target, options, the columns that should be dropped, and a score to reach.
TABLES = [
    ("titanic.csv", "Survived", {}, {"PassengerId", "Name", "Ticket"}, 0.75),
    ("penguins.csv", "species", {}, set(), 0.95),
    ("winequality-red.csv", "quality", {}, set(), 0.52),
    ("abalone.csv", "column_9", {"no_header": True}, set(), 0.45),
    ("adult.csv.gz", "column_15", {"no_header": True}, set(), 0.84),
    ("california_housing.csv.gz", "median_house_value", {}, set(), 0.6),
    (BIKE, "cnt", {"drop": ["casual", "registered"]}, {"instant", "casual", "registered"}, 0.55),
]


@pytest.mark.filterwarnings("ignore:Skipped 1 empty row", "ignore:.*did not see")
@pytest.mark.parametrize(("name", "target", "options", "dropped", "least"), TABLES)
def test_a_public_table_fits_and_predicts(shared_data, name, target, options, dropped, least):
    path = shared_data / "tables" / name
    model = clearfit.fit(path, target, model="ridge", **options)
    summary = model.summary_
    assert set(summary["dropped"]) == dropped
    assert summary["test"]["r2" if model.task == "regression" else "accuracy"] > least
    assert summary["split"] == ("chronological" if name == BIKE else "stratified")
    assert len(model.predict(path)) == summary["rows"]


def test_the_bike_counts_leak(shared_data):
    with pytest.raises(InputError, match="--drop casual --drop registered"):
        clearfit.fit(shared_data / "tables" / BIKE, "cnt")
