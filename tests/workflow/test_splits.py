import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clearfit import InputError
from clearfit.evaluation.splits import Splitter
from clearfit.workflow.opening import open_job
from clearfit.workflow.options import Options


def prepare(*arguments):
    with open_job(*arguments) as job:
        return job


def job_for(columns, **options):
    return prepare(pl.DataFrame(columns), "y", Options.from_keywords(**options))


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def every_split(job):
    """The test split and each fold, as pairs of positions in the table."""
    inner = [(job.train.index[fit], job.train.index[held]) for fit, held in job.folds]
    return [(job.train.index, job.test.index), *inner]


@given(
    st.lists(st.integers(0, 12), min_size=2, max_size=80).filter(lambda ids: len(set(ids)) > 1),
    st.floats(0.01, 0.99),
    st.booleans(),
)
def test_a_split_parts_the_rows_and_never_a_block(blocks, share, in_time):
    blocks = np.array(blocks)
    times = blocks * -1.5 if in_time else None
    splitter = Splitter("grouped", blocks, np.arange(len(blocks)) % 3, times, seed=0)
    train, test = splitter.hold_out(share)
    assert sorted([*train, *test]) == list(range(len(blocks)))
    assert splitter.folds()
    for fit, held in [(train, test), *splitter.folds()]:
        assert min(len(fit), len(held)) > 0
        assert not set(blocks[fit]) & set(blocks[held])
        assert not in_time or times[fit].max() < times[held].min()


def test_each_class_has_its_share_and_a_lone_row_is_for_training():
    y = np.repeat(["a", "b", "c", "d"], [700, 280, 20, 1])
    job = job_for({"x": noise(1001), "y": y})
    assert np.bincount(job.test.y, minlength=4).tolist() == [140, 56, 4, 0]
    for fold in job.folds:
        assert np.bincount(job.train.y[fold.validation])[:3] == pytest.approx([112, 45, 3], abs=1)


def test_the_seed_decides_the_split():
    columns = {"x": noise(100), "y": noise(100, 1)}
    first, again, other = (job_for(columns, seed=seed).test.index.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_copies_stay_together_even_under_different_ids():
    original = np.tile(np.arange(200), 3)
    columns = {"id": np.arange(600), "x": noise(200)[original], "y": noise(200, 1)[original]}
    for fit, held in every_split(job_for(columns)):
        assert not set(original[fit]) & set(original[held])


def test_a_table_of_few_patterns_is_split_by_row():
    a, b = np.random.default_rng(0).integers(2, size=(2, 400))
    job = job_for({"a": a, "b": b, "y": a ^ b})
    assert len(set(zip(a[job.train.index], b[job.train.index], strict=True))) == 4
    assert "separate cases" in job.split.description


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled"])
def test_dates_make_every_split_chronological(order):
    days = np.datetime64("2021-01-01") + np.arange(300) // 3
    shuffled = np.random.default_rng(0).permutation(days)
    days = {"oldest first": days, "newest first": days[::-1].copy(), "shuffled": shuffled}[order]
    columns = {"day": days, "x": noise(300), "y": noise(300, 1)}
    if order == "shuffled":
        assert job_for(columns).split.kind == "stratified"
    job = job_for(columns, time="DAY" if order == "shuffled" else None)
    assert (job.split.kind, len(job.test), len(job.folds)) == ("chronological", 60, 5)
    for fit, held in every_split(job):
        assert days[fit].max() < days[held].min()


@pytest.mark.parametrize("drop", [[], ["Patient"]])
def test_groups_stay_whole_and_are_no_feature(drop):
    patient = np.random.default_rng(0).integers(30, size=400)
    columns = {"patient": [f"p{i}" for i in patient], "x": noise(400), "y": noise(400, 1)}
    job = job_for(columns, group="patient", drop=drop)
    assert (job.split.kind, job.columns) == ("grouped", ["x"])
    for fit, held in every_split(job):
        assert not set(patient[fit]) & set(patient[held])


def test_any_group_may_be_held_out():
    group = np.repeat(np.arange(10), 20)
    columns = {"group": group, "x": noise(200), "y": 10 * group + noise(200, 1)}
    held_out = [group[job_for(columns, group="group", seed=seed).test.index] for seed in range(25)]
    assert set(np.concatenate(held_out)) == set(range(10))


def test_a_class_seen_only_in_the_test_period_is_not_learned():
    y = ["a", "c"] * 45 + ["b"] * 10
    job = job_for({"t": np.arange(100.0) / 7, "x": noise(100), "y": y}, time="t")
    assert job.classes.tolist() == ["a", "c"]
    assert np.count_nonzero(job.test.y == -1) == 10


@pytest.mark.parametrize("option", ["time", "group"])
def test_one_time_or_one_group_cannot_be_split(option):
    with pytest.raises(InputError, match="single value"):
        job_for({"c": [7] * 50, "x": noise(50), "y": noise(50, 1)}, **{option: "c"})


@pytest.mark.parametrize("kind", ["times", "dates", "quarters", "panel"])
def test_a_pandas_time_series_is_split_by_its_index(kind):
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2024", periods=100, tz="Europe/Berlin")
    index = {
        "times": days,
        "dates": days.date,
        "quarters": pd.period_range("2000", periods=100, freq="Q"),
        "panel": pd.MultiIndex.from_product([days[:50], ["north", "south"]]).swaplevel(),
    }[kind]
    job = prepare(pd.DataFrame({"x": noise(100), "y": noise(100, 1)}, index), "y", Options())
    assert job.test.index.tolist() == list(range(80, 100))
    assert job.columns == ["x"]


def test_the_rows_of_which_nothing_is_known_are_no_copies():
    blank = np.arange(600) < 245
    x, y = np.where(blank, np.nan, noise(600)), np.where(blank | (noise(600, 1) > 1), "spam", "ham")
    job = job_for({"x": x, "y": y})
    assert job.test.y.mean() == pytest.approx(job.train.y.mean(), abs=0.01)


def test_an_uneven_mix_is_stated():
    original = np.tile(np.arange(6), 20)
    job = job_for({str(at): noise(6, at)[original] for at in range(4)} | {"y": original % 2 == 0})
    assert "same mix" not in job.split.description
    assert "% of the test rows" in job.split.description
