import json

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit import InputError
from clearfit.cli.main import main

smf = pytest.importorskip("statsmodels.formula.api")
families = pytest.importorskip("statsmodels.genmod.families")

ROWS = 400
rng = np.random.default_rng(0)
x, years = rng.normal(50, 10, ROWS), rng.uniform(0.2, 3, ROWS)
kind = rng.choice(["car", "bus", "van"], ROWS, p=[0.5, 0.3, 0.2])
score = 0.03 * (x - 50) + 0.5 * (kind == "van")
TABLE = pl.DataFrame(
    {
        "x": x,
        "kind": kind,
        "years": years,
        "firm": rng.integers(25, size=ROWS),
        "amount": score + years * rng.normal(size=ROWS),
        "claims": rng.poisson(years * np.exp(score)),
        "cost": rng.gamma(2, 100 * np.exp(score)),
        "status": np.where(rng.logistic(score) > 1, "fraud", "ok"),
    }
)
FRAME = TABLE.with_columns(fraud=(pl.col("status") == "fraud").cast(int)).to_pandas()
TERMS = "x + C(kind, Treatment('car'))"


def assert_agrees(found, oracle):
    assert found.references == {"kind": "car"}
    assert found.summary.names == ["intercept", "x", "kind=bus", "kind=van"]
    order = [0, 3, 1, 2]
    assert found.summary.estimate == pytest.approx(oracle.params.to_numpy()[order], rel=1e-6)
    assert found.summary.std_error == pytest.approx(oracle.bse.to_numpy()[order], rel=1e-6)


def effects(target, *columns, **options):
    return clearfit.effects(TABLE.select("x", "kind", target, *columns), target, **options)


def test_least_squares_with_each_kind_of_error():
    model = smf.ols(f"amount ~ {TERMS}", FRAME)
    assert_agrees(effects("amount"), model.fit())
    assert_agrees(effects("amount", errors="robust"), model.fit(cov_type="HC1"))
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": FRAME["firm"]})
    assert_agrees(effects("amount", "firm", group="firm"), clustered)
    weighted = smf.wls(f"amount ~ {TERMS}", FRAME, weights=years).fit()
    assert_agrees(effects("amount", "years", weight="years"), weighted)


def test_counts_amounts_and_the_rarer_class():
    poisson = smf.glm(f"claims ~ {TERMS}", FRAME, family=families.Poisson(), exposure=years)
    assert_agrees(effects("claims", "years", exposure="years"), poisson.fit(tol=1e-12))
    gamma = smf.glm(f"cost ~ {TERMS}", FRAME, family=families.Gamma(families.links.Log()))
    assert_agrees(effects("cost", loss="gamma"), gamma.fit(tol=1e-13))
    assert_agrees(effects("status"), smf.logit(f"fraud ~ {TERMS}", FRAME).fit(disp=0))


def test_the_scale_of_the_weights_changes_nothing_that_is_printed():
    table = TABLE.select("x", "kind", "years", "status")
    tables = table, table.with_columns(pl.col("years") * 1e5)
    small, large = (repr(clearfit.effects(t, "status", weight="years")) for t in tables)
    assert small == large


def test_counts_that_vary_too_much_get_no_false_certainty():
    wild = TABLE.select(
        "x", "kind", claims=rng.negative_binomial(0.5, 1 / (1 + 20 * np.exp(score)))
    )
    assert clearfit.effects(wild, "claims").errors == "robust"
    assert "too small" in repr(clearfit.effects(wild, "claims", loss="poisson"))


def test_the_command_keeps_rows_with_gaps_and_drops_ids(tmp_path, capsys):
    table = TABLE.select("kind", "amount", x=pl.when(pl.col("years") > 0.5).then("x"))
    table.with_row_index("id").write_csv(tmp_path / "rows.csv")
    command = ["effects", str(tmp_path / "rows.csv"), "--target", "amount", "--degree", "2"]
    assert main([*command, "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["rows"], list(record["dropped"])) == (ROWS, ["id"])
    assert [term["name"] for term in record["terms"]][3:] == ["x", "x is missing", "x^2"]
    assert main(command) == 0
    assert "Reference levels: kind=car." in capsys.readouterr().out


def test_too_many_terms_are_refused():
    many = pl.DataFrame(
        {"shop": [f"s{i % 4000}" for i in range(12_000)], "y": rng.normal(size=12_000)}
    )
    with pytest.raises(InputError, match="Leave out 'shop' with --drop"):
        clearfit.effects(many, "y")


def test_the_positive_one_of_three_classes_is_set_against_the_others():
    found = clearfit.effects(TABLE.select("x", "years", "kind"), "kind", positive="van")
    frame = TABLE.with_columns(van=(pl.col("kind") == "van").cast(int)).to_pandas()
    expected = smf.logit("van ~ x + years", frame).fit(disp=0)
    assert found.scale == "the log odds of 'kind' being 'van'"
    assert found.summary.estimate == pytest.approx(expected.params.to_numpy(), rel=1e-5)
    assert found.summary.std_error == pytest.approx(expected.bse.to_numpy(), rel=1e-5)
