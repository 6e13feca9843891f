"""Logistic regression and the online learners against their fastest peers.

A logistic contestant is timed at the loosest tolerance that brings it within 1e-6 of the optimal
objective, and clearfit at its defaults. An argument keeps the rows whose section or name holds it.
scikit-learn-intelex joins where it is installed.
"""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn import datasets, linear_model

import clearfit
from benchmarks.timing import best_peer_time, best_time, geometric_mean, print_header, print_row

ACCURACY = 1e-6
TOLERANCES = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 1e-7, 1e-8)
SMOOTH_PEERS = ("lbfgs", "newton-cg", "newton-cholesky", "glum")
L1_PEERS = ("liblinear", "skglm", "celer", "glum")


@cache
def columns(n_rows: int, n_columns: int) -> np.ndarray:
    """Neighbouring columns are correlated 0.6."""
    X = np.random.default_rng(0).standard_normal((n_columns, n_rows))
    for column in range(1, n_columns):
        X[column] = 0.6 * X[column - 1] + 0.8 * X[column]
    return np.ascontiguousarray(X.T)


def labelled(X: Any, n_classes: int = 2, used: int = 100) -> tuple[Any, np.ndarray]:
    """Classes drawn from a logistic model of some of the columns."""
    rng = np.random.default_rng(1)
    coef = np.zeros((X.shape[1], n_classes))
    chosen = rng.permutation(X.shape[1])[:used]
    coef[chosen] = rng.standard_normal((len(chosen), n_classes))
    scores = X @ coef
    return X, (1.5 * scores / scores.std() + rng.gumbel(size=scores.shape)).argmax(axis=1)


def dense(n_rows: int, n_columns: int, n_classes: int = 2, form: Any = np.asarray) -> Any:
    X, y = labelled(columns(n_rows, n_columns), n_classes)
    return form(X), y


@cache
def scattered(n_classes: int = 2) -> Any:
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (20_000, 50_000), density=1e-3, format="csr", rng=rng, data_sampler=rng.standard_normal
    )
    return labelled(sparse.csr_matrix(X), n_classes, used=2000)


def objective(model: Any, X: Any, y: Any, weight: Any, C: float, ratio: float) -> float:
    coef = np.atleast_2d(model.coef_).astype(np.float64)
    scores = X @ coef.T + model.intercept_
    if len(coef) == 1:
        losses = -special.log_expit(scores[:, 0] * (2 * y - 1))
    else:
        losses = -special.log_softmax(scores, axis=1)[np.arange(len(y)), y]
    loss = losses.sum() if weight is None else losses @ weight
    return C * loss + ratio * np.abs(coef).sum() + (1 - ratio) * (coef**2).sum() / 2


def peer(name: str, C: float, ratio: float, total: float, tol: float) -> Any:
    if name == "glum":
        from glum import GeneralizedLinearRegressor

        return GeneralizedLinearRegressor(
            family="binomial", alpha=1 / (C * total), l1_ratio=ratio, gradient_tol=tol
        )
    if name == "skglm":
        from skglm import SparseLogisticRegression

        return SparseLogisticRegression(alpha=1 / (C * total), tol=tol / 10)
    if name == "celer":
        from celer import LogisticRegression

        return LogisticRegression(C=C, tol=tol)
    if name == "scikit-learn-intelex":
        from sklearnex.linear_model import LogisticRegression

        return LogisticRegression(C=C, tol=tol, max_iter=1000)
    # Scaling liblinear's intercept is how it is told to leave that nearly unpenalised.
    scaling = {"intercept_scaling": 100 if ratio else 10} if name == "liblinear" else {}
    return linear_model.LogisticRegression(
        C=C, l1_ratio=ratio, solver=name, tol=tol, max_iter=1000, random_state=0, **scaling
    )


def fastest_peer(
    names: Sequence[str],
    job: Callable[[str, float], Callable[[], Any]],
    excess_of: Callable[[Any], float],
) -> tuple[str, float]:
    """The name and time of the peer that is first within `ACCURACY`; `job` makes a fit at a tol.

    If none gets there, the time is that of the last one's last try.
    """
    finishers: list[tuple[float, str, Callable[[], Any]]] = []
    fastest = np.inf
    for name in names:
        for tol in TOLERANCES:
            fit = job(name, tol)
            if name == "skglm" and tol == TOLERANCES[0]:
                fit()  # It compiles its kernels.
            start = time.perf_counter()
            fitted = fit()
            spent, excess = time.perf_counter() - start, excess_of(fitted)
            assert excess > -1e-9, f"{name} found a better optimum"
            if excess < ACCURACY:
                finishers.append((spent, name, fit))
                fastest = min(fastest, spent)
            if excess < ACCURACY or spent > min(2 * fastest, 10):
                break
    if not finishers:
        return f"{name} (never got there)", spent
    # One long run is steady enough. Short ones are repeated, for those that could still win.
    seconds, name = min(
        (min(spent, best_peer_time(fit, 10, 0.1)) if spent < min(2 * fastest, 1) else spent, name)
        for spent, name, fit in finishers
    )
    return name, seconds


def race(data: Any, peers: Any, C: float = 1.0, ratio: float = 0.0, **options: Any) -> list[Any]:
    """clearfit's time and excess, then the fastest peer's name and time."""
    (X, y), weight = data, options.pop("weight", None)
    weighted = {} if weight is None else {"sample_weight": weight}
    model = partial(clearfit.LogisticRegression, C=C, l1_ratio=ratio, random_state=0, **options)
    measure = partial(objective, X=X, y=y, weight=weight, C=C, ratio=ratio)
    best = measure(model(tol=1e-6).fit(X, y, weight))
    ours, fitted = best_time(lambda: model().fit(X, y, weight), 20, 0.15)
    excess = measure(fitted) / best - 1
    assert excess < ACCURACY, f"clearfit is {excess:.1e} above the optimum"
    total = len(y) if weight is None else weight.sum()

    def job(name: str, tol: float) -> Callable[[], Any]:
        return partial(peer(name, C, ratio, total, tol).fit, X, y, **weighted)

    return [ours, excess, *fastest_peer(peers, job, lambda fitted: measure(fitted) / best - 1)]


def race_online(name: str, data: Any, peers: tuple[dict, ...] = ({},), **options: Any) -> list[Any]:
    """Five epochs each; the excess is clearfit's loss over the best peer's, which must be ≤ 0."""
    X, y = data
    if name == "SGDRegressor":
        y = X @ np.cos(np.arange(X.shape[1])) + np.random.default_rng(2).standard_normal(len(y))

    def run(module: Any, **more: Any) -> tuple[float, float]:
        model = getattr(module, name)(max_iter=5, tol=None, random_state=0, **options, **more)
        seconds, _ = best_time(lambda: model.fit(X, y), 5, 0.1)
        scores = (X @ model.coef_.T + model.intercept_).reshape(len(y), -1)
        if name == "SGDRegressor":
            losses = (scores[:, 0] - y) ** 2 / 2
        else:
            margins = scores * np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
            hinge = np.maximum(1 - margins, 0) if name == "SGDClassifier" else margins <= 0
            losses = -special.log_expit(margins) if options.get("loss") == "log_loss" else hinge
        return seconds, losses.mean() + 5e-5 * (model.coef_**2).sum() * (name != "Perceptron")

    ours, loss = run(clearfit)
    times, losses = zip(*(run(linear_model, **more) for more in peers), strict=True)
    excess = loss / min(losses) - 1
    assert excess <= 0 or name == "Perceptron", f"clearfit's loss is {excess:.1e} worse"
    return [ours, excess, "scikit-learn", min(times)]


def race_cv(data: Any) -> list[Any]:
    shared = {"Cs": np.logspace(-4, 2, 10), "scoring": "neg_log_loss", "l1_ratios": (0,)}
    ours, fitted = best_time(lambda: clearfit.LogisticRegressionCV(**shared).fit(*data), 3, 0.3)
    results = []
    for solver in ("lbfgs", "newton-cholesky"):
        model = linear_model.LogisticRegressionCV(
            solver=solver, use_legacy_attributes=False, **shared
        )
        seconds, _ = best_time(partial(model.fit, *data), 2, 0)
        if abs(model.scores_ / fitted.scores_ - 1).mean() < 0.01:
            results.append((seconds, solver, fitted.scores_.mean() / model.scores_.mean() - 1))
    seconds, solver, excess = min(results)
    return [ours, excess, solver, seconds]


def race_prediction(n_rows: int, n_columns: int, n_classes: int) -> list[Any]:
    X, y = dense(max(n_rows, 2000), n_columns, n_classes)
    rows, repeats = X[:n_rows], max(1, 300 // n_rows)
    ours = clearfit.LogisticRegression().fit(X[:2000], y[:2000])
    theirs = linear_model.LogisticRegression().fit(X[:2000], y[:2000])
    theirs.coef_, theirs.intercept_ = ours.coef_, ours.intercept_
    (mine, got), (peers, expected) = (
        best_time(lambda model=model: [model.predict_proba(rows) for _ in range(repeats)], 15, 0.1)
        for model in (ours, theirs)
    )
    excess = np.abs(got[0] - expected[0]).max()
    assert excess < 1e-12
    return [mine / repeats, excess, "scikit-learn", peers / repeats]


def cancer() -> Any:
    return datasets.load_breast_cancer(return_X_y=True)


def uncorrelated() -> Any:
    return labelled(np.random.default_rng(0).standard_normal((15_000, 1500)))


def tall(form: Any = np.asarray) -> Any:
    return dense(200_000, 100, form=form)


def sections() -> Iterator[tuple[str, dict[str, Callable[[], list[Any]]]]]:
    several, cheap = SMOOTH_PEERS[:3], SMOOTH_PEERS[:2]
    yield (
        "Main problems",
        {
            "logistic, 200,000 × 100": lambda: race(tall(), SMOOTH_PEERS),
            "logistic, raw breast cancer": lambda: race(cancer(), SMOOTH_PEERS[::-1]),
            "multinomial, 50,000 × 50, 10 classes": lambda: race(dense(50_000, 50, 10), cheap),
            "logistic, sparse 20,000 × 50,000": lambda: race(scattered(), (*cheap, "liblinear")),
            "SGD, 5 epochs, 200,000 × 100": lambda: race_online("SGDRegressor", tall()),
        },
    )
    weight = np.random.default_rng(3).uniform(0.1, 3, 100_000)
    yield (
        "Other shapes and forms",
        {
            "float32, 200,000 × 100": lambda: race(tall(np.float32), cheap),
            "Fortran order, 200,000 × 100": lambda: race(tall(np.asfortranarray), cheap),
            "weights, 100,000 × 37": lambda: race(dense(100_000, 37), several, weight=weight),
            "100 × 5": lambda: race(dense(100, 5), (*several, "liblinear")),
            "3,001 × 67": lambda: race(dense(3001, 67), several),
            "1,000,003 × 7": lambda: race(dense(1_000_003, 7), several),
            "500 × 20,000": lambda: race(dense(500, 20_000), cheap),
            "raw digits, 10 classes": lambda: race(
                datasets.load_digits(return_X_y=True), several[::-1]
            ),
            "20,000 × 16, 26 classes": lambda: race(dense(20_000, 16, 26), cheap),
            "sparse, clearfit too at its loosest tol": lambda: race(
                scattered(), (*cheap, "liblinear"), tol=1e-3
            ),
            "sparse, 5 classes": lambda: race(scattered(5), cheap),
            "cross-validation, 20,000 × 40": lambda: race_cv(dense(20_000, 40)),
        },
    )
    rivals = ("lbfgs", *["scikit-learn-intelex"] * bool(find_spec("sklearnex")), "newton-cg")
    yield (
        "Hundreds of columns",
        {
            "30,000 × 300": lambda: race(dense(30_000, 300), rivals),
            "10,000 × 701": lambda: race(dense(10_000, 701), (*rivals, "newton-cholesky")),
            "20,000 × 900": lambda: race(dense(20_000, 900), rivals),
            "6,000 × 3,000": lambda: race(dense(6000, 3000), rivals),
            "15,000 × 1,500, uncorrelated": lambda: race(uncorrelated(), rivals),
            "the same, clearfit too at its loosest tol": lambda: race(
                uncorrelated(), rivals, tol=2e-3
            ),
        },
    )
    yield (
        "L1 penalty",
        {
            "L1, 100,000 × 100": lambda: race(dense(100_000, 100), L1_PEERS[::-1], 0.003, 1.0),
            "L1, raw breast cancer": lambda: race(
                cancer(), ("glum", "skglm", "liblinear"), 1.0, 1.0
            ),
            "L1, 500 × 20,000": lambda: race(dense(500, 20_000), ("skglm", "liblinear"), 0.05, 1.0),
            "L1, sparse 20,000 × 50,000": lambda: race(scattered(), L1_PEERS[:2], 0.5, 1.0),
            "L1, 5,000 × 40, 5 classes": lambda: race(dense(5000, 40, 5), ("saga",), 0.05, 1.0),
        },
    )
    yield (
        "Each solver against its namesake",
        {
            f"{solver}, {label}": lambda solver=solver, data=data: race(
                data(), [solver], solver=solver
            )
            for label, data in (("20,000 × 50", partial(dense, 20_000, 50)), ("sparse", scattered))
            for solver in ("lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga")
            if (solver, label) != ("newton-cholesky", "sparse")
        },
    )
    classifier = partial(race_online, "SGDClassifier")
    yield (
        "Online learners, 5 epochs",
        {
            "hinge, 200,000 × 100": lambda: classifier(tall()),
            "log loss, Fortran order": lambda: classifier(tall(np.asfortranarray), loss="log_loss"),
            "hinge, float32": lambda: classifier(tall(np.float32)),
            "hinge, 10 classes": lambda: classifier(dense(50_000, 50, 10), ({"n_jobs": -1},)),
            "log loss, sparse": lambda: classifier(scattered(), loss="log_loss"),
            "regression, 1,000,003 × 7": lambda: race_online("SGDRegressor", dense(1_000_003, 7)),
            "regression, 100 × 5": lambda: race_online("SGDRegressor", dense(100, 5)),
            "perceptron, 200,000 × 100": lambda: race_online("Perceptron", tall()),
        },
    )
    yield (
        "predict_proba",
        {
            f"{n_rows:,} × {n_columns}, {n_classes} classes": partial(
                race_prediction, n_rows, n_columns, n_classes
            )
            for n_rows in (1, 300_000)
            for n_columns, n_classes in ((20, 2), (50, 10))
        },
    )


def print_growth() -> None:
    print_header(
        "Memory and growth",
        ["model", "order", "extra memory ÷ X", "time at 200,000 × 100 ÷ at 20,000"],
    )
    for model in (
        clearfit.LogisticRegression(),
        clearfit.LogisticRegression(penalty=None),
        clearfit.LogisticRegression(C=0.01, l1_ratio=1),
        clearfit.SGDClassifier(max_iter=5, tol=None),
    ):
        for order in "CF":
            X, y = tall(partial(np.asarray, order=order))
            small = np.array(X[:20_000], order=order), y[:20_000]
            times = [best_time(partial(model.fit, *data), 5, 0.1)[0] for data in (small, (X, y))]
            tracemalloc.start()
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print_row([model, order, f"{peak / X.nbytes:.2f}", f"{times[1] / times[0]:.1f}"])


def print_races(tables: Iterator[tuple[str, dict]], wanted: str = "") -> None:
    warnings.simplefilter("ignore")
    for title, races in tables:
        chosen = [name for name in races if wanted.lower() in f"{title} {name}".lower()]
        if not chosen:
            continue
        print_header(title, ["problem", "clearfit, ms", "excess", "fastest peer", "ms", "ratio"])
        ratios = []
        for name in chosen:
            ours, excess, winner, theirs = races[name]()
            ratios.append(theirs / ours)
            times = [f"{1e3 * ours:.4g}", f"{excess:.0e}", winner, f"{1e3 * theirs:.4g}"]
            print_row([name, *times, f"{ratios[-1]:.1f}×"])
        print_row(["geometric mean", "", "", "", "", f"{geometric_mean(ratios):.1f}×"])


def main(wanted: str = "") -> None:
    print_races(sections(), wanted)
    if wanted.lower() in "memory and growth":
        print_growth()


if __name__ == "__main__":
    main(*sys.argv[1:2])
