"""Test error and time of `model="mlp"` beside HistGradientBoosting and scikit-learn's MLP.

    python -m benchmarks accuracy [FILTER] [--data FOLDER]

The error is RMSE or log loss on a fifth of the rows. A table in the folder that is not one of the
known ones must be a CSV file with a header and its target last: text for classes, else numbers.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import clearfit
from benchmarks.timing import geometric_mean, print_header, print_row

TARGET = "target"


class Known(NamedTuple):
    """How to read a public table, and RealMLP-TD's recorded error on the same split of it."""

    target: Any
    classifies: bool
    realmlp: float | None
    drop: tuple[str, ...] = ()
    reading: dict[str, Any] | None = None


KNOWN = {
    "titanic": Known("Survived", True, 0.460, ("PassengerId", "Name", "Ticket", "Cabin")),
    "winequality-red": Known("quality", False, 0.615, reading={"sep": ";"}),
    "abalone": Known(8, False, 2.181, reading={"header": None}),
    "bike_sharing_hour": Known("cnt", False, 39.7, ("instant", "dteday", "casual", "registered")),
    "california_housing": Known("median_house_value", False, 46_822),
    "letter_recognition": Known("letter", True, 0.0707),
    "adult": Known(14, True, 0.310, reading={"header": None, "skipinitialspace": True}),
    "penguins": Known("species", True, None),
    "mnist_5k": Known(784, True, None, reading={"header": None}),
}


class Case(NamedTuple):
    name: str
    train: pd.DataFrame
    test: pd.DataFrame
    classifies: bool
    realmlp: float | None

    def error(self, model: Any) -> float:
        rows, y = self.test.drop(columns=TARGET), self.test[TARGET]
        if not self.classifies:
            return root_mean_squared_error(y, model.predict(rows))
        order = np.argsort(model.classes_)
        return log_loss(y, model.predict_proba(rows)[:, order], labels=model.classes_[order])


def split(name: str, frame: pd.DataFrame, known: Known) -> Case:
    frame = frame.drop(columns=list(known.drop)).rename(columns={known.target: TARGET})
    frame = frame.rename(columns=str)
    strata = frame[TARGET] if known.classifies else None
    train, test = train_test_split(frame, test_size=0.2, random_state=0, stratify=strata)
    return Case(name, train, test, known.classifies, known.realmlp)


def cases(folder: Path, wanted: str = "") -> Iterator[Case]:
    for path in sorted(path for path in folder.glob("*.csv*") if wanted in path.name):
        name = path.name.split(".")[0]
        known = KNOWN.get(name)
        frame = pd.read_csv(path, **(known and known.reading) or {})
        is_text = not pd.api.types.is_numeric_dtype(frame.iloc[:, -1])
        yield split(name, frame, known or Known(frame.columns[-1], is_text, None))
    for name in ("breast_cancer", "diabetes", "digits"):
        if wanted in name:
            frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
            yield split(name, frame, Known(TARGET, name != "diabetes", None))


def fit_clearfit(case: Case) -> Any:
    """The whole of `fit`: typing, the search for leaks, training, scores and diagnosis."""
    with tempfile.TemporaryDirectory() as folder:
        # With a test file, all the other rows are for training, as they are for the peers.
        case.test.to_csv(test := Path(folder, "test.csv"), index=False)
        task = "classification" if case.classifies else "regression"
        return clearfit.fit(case.train, target=TARGET, model="mlp", task=task, test=test)


def fit_peer(case: Case, estimator: Any) -> Any:
    rows = case.train.drop(columns=TARGET)
    numeric = list(rows.select_dtypes("number"))
    preparation = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numeric),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(preparation, estimator).fit(rows, case.train[TARGET])


def fit_boosting(case: Case) -> Any:
    kind = HistGradientBoostingClassifier if case.classifies else HistGradientBoostingRegressor
    return fit_peer(case, kind(random_state=0))


def fit_mlp(case: Case) -> Any:
    regressor = TransformedTargetRegressor(
        MLPRegressor(random_state=0), transformer=StandardScaler()
    )
    return fit_peer(case, MLPClassifier(random_state=0) if case.classifies else regressor)


def measure(fit: Callable[[Case], Any], case: Case) -> tuple[float, float]:
    """The test error, and the seconds that the fit took."""
    start = time.perf_counter()
    model = fit(case)
    seconds = time.perf_counter() - start
    return case.error(model), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="part of a table's name")
    parser.add_argument("--data", type=Path, default=Path("../shared/data/tables"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # Load the compiled kernels and the modules before the clock runs.
    fit_clearfit(split("", datasets.load_iris(as_frame=True).frame, Known(TARGET, True, None)))

    names = ("clearfit", "HistGradientBoosting", "scikit-learn MLP")
    print_header("Test error (seconds)", ["table", "rows", *names, "RealMLP-TD, recorded"])
    ratios: dict[str, list[float]] = {name: [] for name in (*names[1:], "RealMLP-TD")}
    seconds = np.zeros(len(names))
    for case in cases(arguments.data, arguments.filter):
        results = [measure(fit, case) for fit in (fit_clearfit, fit_boosting, fit_mlp)]
        cells = [f"{error:.5g} ({taken:.2f})" for error, taken in results]
        print_row([case.name, f"{len(case.train):,}", *cells, case.realmlp or ""])
        seconds += [taken for _, taken in results]
        ours, *others = (error for error, _ in results)
        for found, error in zip(ratios.values(), [*others, case.realmlp], strict=True):
            found += [ours / error] if error else []

    print_header("clearfit over each peer", ["peer", "tables", "error, geometric mean", "time"])
    times = [f"{seconds[0] / taken:.2f}" for taken in seconds[1:]]
    for (name, found), taken in zip(ratios.items(), [*times, ""], strict=True):
        if found:
            print_row([name, len(found), f"{geometric_mean(found):.3f}", taken])


if __name__ == "__main__":
    main()
