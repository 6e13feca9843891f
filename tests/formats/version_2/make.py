"""Make one small model file of each kind from synthetic rows, with what each one predicts.

The files prove that later releases still open format version 2. So only those of new kinds are
made. Run from the repository's root: python -m tests.formats.version_2.make
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import clearfit
from tests.formats.version_1 import make as first

FOLDER = Path(__file__).parent
SHOPS = ["north", "south", "east"]
ESTIMATORS = ["PoissonRegressor", "GammaRegressor", "TweedieRegressor"]
CROSSED = "table_crossed"
TABLE_MODELS = {
    "table_blend": {"model": "mlp", "loss": "poisson", "exposure": "years", "drop": ["day"]},
    "table_in_time": {"model": "ridge", "weight": "years", "missing": -999},
}
KINDS = [kind for kind in first.KINDS if kind != "table_mlp"]
KINDS += [*ESTIMATORS, *TABLE_MODELS, CROSSED]


def table():
    rng, month = np.random.default_rng(0), np.arange(120)
    words = rng.choice(
        ["late", "broken", "fine", "quick", "the", "parcel", "was", "lost"], (120, 6)
    )
    size, years = rng.normal(size=120).round(2), rng.uniform(0.5, 2, 120).round(2)
    mean = np.exp(2 + 0.02 * month + 0.3 * size + 0.2 * (words == "late").sum(axis=1))
    return pl.DataFrame(
        {
            "day": (np.datetime64("2010-01") + month).astype("M8[D]"),
            "size": size,
            "shop": rng.choice(SHOPS, 120),
            "note": [" ".join(row) for row in words],
            "years": years,
            "claims": rng.poisson(mean),
        }
    )


def crossed_model():
    rng = np.random.default_rng(0)
    week, shop = rng.integers(150, size=2500), rng.integers(3, size=2500)
    sales = rng.normal(size=(150, 3))[week, shop] + rng.normal(0, 0.3, 2500)
    rows = pl.DataFrame({"size": week / 70, "shop": np.array(SHOPS)[shop], "sales": sales})
    model = clearfit.fit(rows, "sales")
    assert model.predictor.crosses
    # One network is enough, and keeps the file small.
    del model.predictor.networks[1:], model.predictor.shares[1:]
    model.predictor = replace(model.predictor)
    return model


def fitted(kind):
    if kind == CROSSED:
        return crossed_model()
    if kind in TABLE_MODELS:
        return clearfit.fit(table(), "claims", text=["note"], **TABLE_MODELS[kind])
    if kind in ESTIMATORS:
        X, y, _ = first.arrays()
        return getattr(clearfit, kind)().fit(X, np.exp(y / 3))
    return first.fitted(kind)


def new_rows(kind):
    if kind not in (*TABLE_MODELS, CROSSED):
        return first.new_rows(kind)
    return {
        "day": ["2020-03-01", "2021-05-01"],
        "size": [0.5, None],
        "shop": ["north", "east"],
        "note": ["the parcel was late", "fine"],
        "years": [1.0, 0.5],
    }


if __name__ == "__main__":
    expected = json.loads((FOLDER / "answers.json").read_text())
    for kind in (kind for kind in KINDS if kind not in expected):
        model = fitted(kind)
        clearfit.save(model, FOLDER / f"{kind}.clearfit")
        expected[kind] = first.answers(model, new_rows(kind))
    lines = [f"{json.dumps(kind)}: {json.dumps(said)}" for kind, said in expected.items()]
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
