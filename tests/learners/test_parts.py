"""The parts of the default model, each against a formula or a known answer."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import expit

from clearfit import InputError
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows, RowStore
from clearfit.evaluation.splits import Fold
from clearfit.evaluation.targets import Targets
from clearfit.learners.contributions import contributions
from clearfit.learners.ensemble.shrinkage import group_penalties
from clearfit.learners.ensemble.stack import stack_on
from clearfit.learners.ensemble.stacking import stacking_shares
from clearfit.learners.ensemble.steps import find_steps
from clearfit.learners.inputs import InputMap
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Problem
from clearfit.network.layers import Layers
from clearfit.tables import Blocks, learn_encoder, read_table


def problem_of(columns, y, objective=None):
    table, rows = read_table(pl.DataFrame(columns)), np.arange(len(y))
    store = RowStore.of(Rows(table, rows, Targets(y)))
    folds = [Fold(rows[rows % 5 > 0], rows[::5])]
    encoder = learn_encoder(table, list(columns))
    return Problem(objective or Objective(), store, encoder, folds, False, 0)


def levels(codes):
    return [f"L{code}" for code in codes]


@given(st.integers(1, 20), st.integers(0, 40), st.integers(1, 3))
def test_scores_follow_their_formula(numbers, bins, outputs):
    rng = np.random.default_rng(numbers)
    index = np.column_stack([rng.integers(-1, 4, 9), rng.integers(-1, 6, 9)]).astype(np.int32)
    text = csr_array(rng.random((9, 5)) * (rng.random((9, 5)) < 0.4))
    blocks = Blocks(rng.normal(0, 3, (9, numbers + 2)), index, np.array([4, 6]), text)
    blocks.dense[0, 1] = 1e300
    kept, embedded = np.arange(1, numbers + 1), np.array([0, 3, 5, 9])
    projection = rng.normal(size=(15, 2)) * (rng.random((15, 2)) < 0.5)
    centre, scale, high = rng.uniform(0.5, 3, (3, numbers + 2))
    source, (start, steepness) = (
        rng.integers(numbers + 2, size=bins),
        rng.uniform(0.1, 1, (2, bins)),
    )
    parts = centre, scale, -high, high, source, start, steepness, csr_array(projection)
    shapes = [(numbers + 2 + bins, 7), (7, outputs), (7,), (outputs,), (4, 7)]
    first, last, bias, last_bias, lookup = (rng.normal(size=s).astype(np.float32) for s in shapes)
    network = Layers([first, last], [bias, last_bias], ["tanh", "identity"], lookup)
    coef, intercept = rng.normal(size=(blocks.width, outputs)), rng.normal(size=outputs)
    limits = np.outer([-2.0, 2.5], np.ones(numbers + 2))
    inputs = InputMap(*parts, embedded, kept)
    predictor = Predictor(coef, intercept, {}, [network], [0.7], inputs, limits, -9.0, 8.0)

    x, u = np.split(blocks.toarray(), [numbers + 2], axis=1)
    z = np.clip((np.hstack([x[:, kept], u @ projection]) - centre) * scale, -high, high)
    fed = np.hstack([z / np.hypot(1, z / 3), np.clip((z[:, source] - start) * steepness, 0, 1)])
    hidden = np.tanh(fed @ first + u[:, embedded] @ lookup + bias)
    linear = np.hstack([x.clip(-2, 2.5), u]) @ coef + intercept
    expected = np.clip(linear + 0.7 * (hidden @ last + last_bias), -9, 8)
    np.testing.assert_allclose(predictor.scores(blocks), expected, atol=1e-4)


def test_a_bin_must_belong_to_a_number():
    with pytest.raises(InputError, match="bins"):
        InputMap(*np.ones((4, 2)), np.array([2]), np.zeros(1), np.ones(1))


def test_an_additive_network_gets_its_shapley_values():
    rng = np.random.default_rng(0)
    columns = {"a": rng.normal(size=40), "b": rng.normal(size=40), "c": levels(np.arange(40) % 3)}
    problem = problem_of(columns, np.zeros(40))
    blocks, ones = problem.examples.blocks, np.ones(2)
    bins = np.array([0, 1]), np.array([-0.5, 0.0]), np.array([1.0, 2.0])
    inputs = InputMap(0 * ones, ones, -9 * ones, 9 * ones, *bins, embedded=np.arange(3))
    # Linear in the binned inputs, and so a curve in each column.
    shapes = [(4, 5), (5, 1), (5,), (1,), (3, 5)]
    first, last, bias, last_bias, lookup = (rng.normal(size=s).astype(np.float32) for s in shapes)
    network = Layers([first, last], [bias, last_bias], ["identity", "identity"], lookup)
    means = {"means": blocks.means(), "input_means": inputs.apply(blocks).dense.mean(axis=0)}
    predictor = Predictor(rng.normal(size=(5, 1)), ones[:1], {}, [network], [0.5], inputs, **means)

    def worth(known):
        """The mean score when these columns are the first row's, and the others any row's."""
        dense = np.where([0 in known, 1 in known], blocks.dense[0], blocks.dense)
        index = np.where(2 in known, blocks.index[0], blocks.index)
        return predictor.scores(Blocks(dense, index, blocks.sizes)).mean()

    shapley = np.zeros(3)
    for order in itertools.permutations(range(3)):
        shapley[list(order)] += np.diff([worth(order[:size]) for size in range(4)])
    values, base = contributions(predictor, blocks, problem.encoder)
    np.testing.assert_allclose(values[0, :, 0], shapley / math.factorial(3), atol=1e-4)
    assert base[0] == pytest.approx(worth(()), abs=1e-4)


def test_steps_are_found_at_a_special_value_and_not_in_noise_or_at_a_wild_row():
    rng = np.random.default_rng(0)
    values, noise = rng.integers(100, size=4000).astype(float), rng.normal(size=(4000, 1))
    noise[7] = 40
    ones = np.ones_like(noise)
    assert find_steps(values, noise, ones) == []
    assert sorted(find_steps(values, noise + 3 * (values == 60)[:, None], ones)) == [
        (59, 60),
        (60, 61),
    ]


def test_stacking_prefers_the_truth_and_tempers_overconfidence():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(20_000, 1))
    targets = Targets((rng.random(20_000) < expit(truth[:, 0])).astype(np.intp))
    leads = np.array([2 * truth, rng.normal(size=truth.shape)])
    shares = stacking_shares(Objective("log_loss", 2), targets, np.zeros(1), leads)
    np.testing.assert_allclose(shares, [0.5, 0.0], atol=0.04)


def test_each_column_of_levels_gets_the_penalty_of_its_mixed_model():
    rng = np.random.default_rng(0)
    codes = rng.integers(600, size=(3, 6000))
    y = rng.normal(0, 1, 600)[codes[0]] + rng.normal(0, 0.3, 600)[codes[1]] + rng.normal(size=6000)
    problem = problem_of({name: levels(c) for name, c in zip("abc", codes, strict=True)}, y)
    wide, narrow, none = group_penalties(problem, 1, 3.0)[problem.examples.blocks.offsets[:3]]
    # λ is the noise's variance over the effects'.
    assert 0.5 < wide < 2
    assert 6 < narrow < 22
    assert none > 50


@pytest.mark.parametrize("objective", [Objective(), Objective("log_loss", 2)])
def test_no_row_is_handed_an_effect_that_has_seen_its_target(objective):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000).astype(np.intp if objective.classifies else float)
    problem = problem_of({"id": levels(rng.integers(700, size=3000))}, y, objective)
    stack = stack_on(problem, np.full(problem.encoder.width, 0.5), boosts=True)
    own, seen = stack.own_rows(problem.examples, np.arange(3000)), stack.new_rows(problem.examples)
    assert np.corrcoef(seen.numbers[:, 0], y)[0, 1] > 0.4
    for handed in (own.numbers, own.linear_scores):
        assert abs(np.corrcoef(handed[:, 0], own.targets.y)[0, 1]) < 0.08
