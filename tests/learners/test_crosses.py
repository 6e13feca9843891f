"""Crossed features: their arithmetic against plain Python, and what they learn from a table."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clearfit
from clearfit import InputError
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.kernels.crosses import Cells, left_out_terms
from clearfit.learners.crosses import Crosses
from clearfit.learners.ensemble.coding import coded
from clearfit.learners.ensemble.crossing import fit_crosses
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples
from clearfit.tables import Blocks


def random_blocks(rng, rows):
    dense = np.column_stack([rng.normal(size=rows), rng.integers(3, size=rows)])
    return Blocks(dense, rng.integers(-1, 4, (rows, 1), np.int32), np.array([4]))


def random_axes(rng):
    sources = rng.choice(3, rng.integers(1, 4), replace=False)
    bins = np.where(sources < 2, rng.integers(1, 6, len(sources)), 1024)
    return np.column_stack([sources, bins, *rng.integers([[1024], [2**32]], size=(2, len(bins)))])


def key_of(codes, axes):
    terms = ((int(codes[s]) * bins + shift) // 1024 * by for s, bins, shift, by in axes.tolist())
    return sum(terms) % 2**32


def random_crosses(rng, blocks, scores):
    """Three crosses, each of which lists about half of the rows' cells."""
    coding, codes, *_ = coded(blocks, np.ones(2))
    axes = [random_axes(rng) for _ in range(3)]
    keys = [np.unique([key_of(row, own) for row in codes.T[::2]]) for own in axes]
    starts = (np.cumsum([0, *map(len, parts)]) for parts in (axes, keys))
    keys = np.concatenate(keys).astype(np.uint32)
    return Crosses(coding, np.vstack(axes), *starts, keys, rng.normal(size=(len(keys), scores)))


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 3))
def test_scores_follow_their_formula(seed, scores):
    rng = np.random.default_rng(seed)
    crosses, new = random_crosses(rng, random_blocks(rng, 30), scores), random_blocks(rng, 20)
    ranks = [
        edges.searchsorted(x) for edges, x in zip(crosses.coding.edges, new.dense.T, strict=True)
    ]
    expected, found = np.zeros((2, 20, 3, scores))
    for row, codes in enumerate(np.column_stack([*ranks, new.index + 1])):
        for cross in range(3):
            key = key_of(codes, crosses.axes[slice(*crosses.starts[cross : cross + 2])])
            cells = slice(*crosses.cell_starts[cross : cross + 2])
            expected[row, cross] = (crosses.keys[cells] == key) @ crosses.effects[cells]
    crosses.add_to(found, new)
    np.testing.assert_allclose(found, expected)


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 9]))
def test_a_cross_is_judged_by_fits_without_each_row(seed, scores):
    rng = np.random.default_rng(seed)
    codes, axes = coded(random_blocks(rng, 40), np.ones(2)).codes, random_axes(rng)
    g, h = rng.normal(size=(40, scores)), rng.uniform(0.1, 2, (40, scores))
    penalties, members = np.float32([0.5, 1, 7]), defaultdict(list)
    for row in range(40):
        members[key_of(codes[:, row], axes)].append(row)
    expected = np.zeros((3, 3))
    for rows in members.values():
        expected[2] += len(rows) > 1
        for row in rows if len(rows) > 2 else ():
            others = [other for other in rows if other != row]
            steps = g[others].sum(axis=0) / (h[others].sum(axis=0) + penalties[:, None])
            expected[:2] += steps @ g[row], steps**2 @ h[row]
    values = np.stack([g, h], axis=2).reshape(40, -1).astype(np.float32)
    terms, work = np.empty((1, 3, 3), np.float32), Cells.room_for(40, 2 * scores)
    left_out_terms(codes, axes, np.array([0, len(axes)]), values, work, penalties, terms)
    np.testing.assert_allclose(terms[0], expected, rtol=1e-3, atol=1e-3)


def test_edges_set_common_values_apart_and_do_not_give_away_the_others():
    numbers = np.append(np.random.default_rng(0).random(400), np.repeat([2.0, 3.0], 50))
    coding, (codes,), *_ = coded(Blocks.of(numbers[:, None]), np.ones(1))
    assert np.unique_counts(codes).counts.tolist() == [8] * 50 + [50, 50]
    assert len(np.unique(coding.edges[np.isfinite(coding.edges)])) == 51


def test_a_few_values_after_a_common_one_get_no_bin_of_their_own():
    numbers = np.append(np.zeros(15), np.arange(1, 19))
    (codes,) = coded(Blocks.of(numbers[:, None]), np.ones(1)).codes
    assert np.unique_counts(codes).counts.tolist() == [15, 9, 9]


def test_rows_that_are_alike_but_no_copies_vouch_for_each_other():
    rng = np.random.default_rng(0)
    slots = rng.integers([50, 8], size=(4000, 2), dtype=np.int32)
    blocks, truth = Blocks(np.empty((4000, 0)), slots, np.array([50, 8])), rng.normal(size=(50, 8))
    y, scores = truth[*slots.T] + rng.normal(0, 0.5, 4000), np.zeros((4000, 1, 1))
    stack = SimpleNamespace(objective=Objective(), dense_relevance=np.empty(0))
    nothing = Predictor(np.zeros((58, 1)), np.zeros(1))
    fit_crosses(stack, Examples(blocks, Targets(y)), nothing, 0).add_to(scores, blocks)
    # At half the share: validation would scale these, which were fed back by half.
    assert np.std(scores.ravel() / 2 - truth[*slots.T]) < 0.25


def test_malformed_crosses_are_refused():
    rng = np.random.default_rng(0)
    crosses = random_crosses(rng, blocks := random_blocks(rng, 30), 1)
    for change in {"axes": crosses.axes + 3}, {"starts": crosses.starts + 1}, {"keys": np.ones(1)}:
        with pytest.raises(InputError, match="malformed"):
            replace(crosses, **change)
    with pytest.raises(InputError, match="do not match"):
        crosses.add_to(np.zeros((30, 1, 1)), Blocks.of(blocks.dense))


@pytest.fixture(scope="module")
def batches():
    """Each machine has good and bad days, and the effect of the load is smooth."""
    rng = np.random.default_rng(0)
    day, machine, load = rng.integers(60, size=4000), rng.integers(8, size=4000), rng.random(4000)
    y = rng.normal(size=(60, 8))[day, machine] + 3 * load**2 + rng.normal(0, 0.5, 4000)
    names = [f"M{code}" for code in machine]
    table = pl.DataFrame({"age": day / 7, "machine": names, "load": load, "y": y})
    return table[3000:], clearfit.fit(table[:3000], "y")


def test_an_effect_of_small_cells_is_learned_and_credited_to_their_columns(batches):
    new, model = batches
    # The noise is 0.5, each cell's own mean of six rows gives 0.55, and no cells at all 1.12.
    assert np.std(model.predict(new) - new["y"].to_numpy()) < 0.68
    assert model.summary_["settings"]["crosses"].endswith("most often age × machine")
    reasons = model.explain(new).contributions
    assert np.std(reasons[:, 2] - 3 * new["load"].to_numpy() ** 2) < 0.2


def test_crosses_are_saved_and_exported(batches, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    new, model = batches
    clearfit.save(model, tmp_path / "model")
    loaded = clearfit.load(tmp_path / "model")
    assert loaded.predictor.crosses
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))

    session = runtime.InferenceSession(clearfit.to_onnx(model).SerializeToString())
    for rows in new, new[:0]:
        (found,) = session.run(None, {n: rows[n].to_numpy()[:, None] for n in rows.columns[:3]})
        np.testing.assert_allclose(found, model.predict(new)[: len(rows)], atol=1e-4)


def test_a_file_that_was_pasted_twice_is_not_learned_by_heart():
    rng = np.random.default_rng(0)
    a, b = rng.integers(30, size=(2, 1400)) / 10
    table = pl.DataFrame({"a": a, "b": b, "y": np.sin(2 * a) * b + rng.normal(0, 0.5, 1400)})
    model, new = clearfit.fit(pl.concat([table[:700]] * 2), "y"), table[700:]
    # Half the new rows have the a and b of an old one, whose target alone would give 0.62.
    assert np.std(model.predict(new) - new["y"].to_numpy()) < 0.55
