"""Products in bfloat16. On a CPU without them, the one instruction is emulated."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

from clearfit import MLPClassifier, fit
from clearfit.kernels.bfloat16 import PACKING_SIZE, multiply_halves
from clearfit.kernels.compile import kernel
from clearfit.kernels.cpu import IS_X86, padded
from clearfit.kernels.vectors import pointer
from clearfit.learners.ensemble import member
from clearfit.network import engine

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@kernel
def product(shape, a, row_stride, depth_stride, b, c, accumulate, packing):
    left, right = (pointer(a, 0), row_stride, depth_stride), (pointer(b, 0), b.shape[1])
    result = (pointer(c, 0), c.shape[1])
    multiply_halves(shape, left, right, result, accumulate, None, pointer(packing, 0))


def rounded(values):
    """To 8 significant bits."""
    fraction, exponent = np.frexp(values.astype(float))
    return np.ldexp(np.trunc(fraction * 256 + np.copysign(0.5, fraction)), exponent - 8)


@given(
    st.sampled_from([1, 2, 7, 33, 193]),
    st.sampled_from([1, 16, 40, 65, 130]),
    st.sampled_from([1, 2, 3, 31, 33, 256, 301]),
    st.booleans(),
    st.booleans(),
)
def test_the_product_is_that_of_the_rounded_operands(rows, columns, depth, turned, accumulate):
    rng, stride = np.random.default_rng(0), padded(columns, np.float32)
    # What lies beyond the operands must not be read.
    a, b = np.full((2, 310, 310), np.nan, np.float32)
    A = (a.T if turned else a)[:rows, :depth]
    A[:], b[:depth, :columns] = rng.normal(size=A.shape), rng.normal(size=(depth, columns))
    c = rng.standard_normal((rows, stride), np.float32)
    expected = rounded(A) @ rounded(b[:depth, :columns]) + accumulate * c[:, :columns]
    packing = np.full(PACKING_SIZE, np.nan, np.float32)
    product((rows, columns, depth), a, *(s // 4 for s in A.strides), b, c, accumulate, packing)
    np.testing.assert_allclose(c[:, :columns], expected, atol=1e-4)


@pytest.mark.parametrize("has_instruction", [False, True])
def test_an_mlp_learns_as_in_float32(has_instruction, monkeypatch):
    monkeypatch.setattr(engine, "HAS_BFLOAT16", has_instruction)
    X, y = datasets.load_digits(return_X_y=True)
    plain, halved = (
        MLPClassifier((50, 33), "tanh", max_iter=10, random_state=0, dtype=dtype).fit(X, y)
        for dtype in ("float32", "bfloat16")
    )
    assert np.array_equal(halved.coefs_[0], plain.coefs_[0]) != has_instruction
    np.testing.assert_allclose(halved.loss_curve_, plain.loss_curve_, rtol=2e-3)
    np.testing.assert_allclose(halved.predict_proba(X), plain.predict_proba(X), atol=0.01)


def test_the_default_model_is_as_accurate_with_it(monkeypatch):
    X, y = datasets.make_friedman1(1500, 6, noise=0.5, random_state=0)
    shop = np.arange(1500) % 40
    table = pl.DataFrame(X).with_columns(shop="s" + pl.Series(shop).cast(str), y=y + np.sin(shop))
    errors = []
    for is_used in (False, True):
        monkeypatch.setattr(engine, "HAS_BFLOAT16", is_used)
        monkeypatch.setattr(member, "HAS_QUICK_BFLOAT16", is_used)
        monkeypatch.setattr(member, "_LEAST_BFLOAT16_BATCH", 1)
        errors.append(fit(table, "y", refit=False).summary_["test"]["rmse"])
    assert errors[1] != errors[0]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)


_COMPILE = """
from numba import types as t
from clearfit.kernels import bfloat16, compile
p, n = t.CPointer(t.float32), t.intp
matrix = t.Tuple((p, n))
kinds = (t.UniTuple(n, 3), t.Tuple((p, n, n)), matrix, matrix, t.boolean, t.none, p)
function = compile._ROUTINES["clearfit.kernels.bfloat16", "multiply_halves"]
function.compile(kinds)
print(function.inspect_asm(kinds))
"""


@pytest.mark.skipif(not IS_X86, reason="compiles for another x86 CPU")
def test_a_cpu_with_bfloat16_gets_the_instruction(tmp_path):
    features = "+avx2,+fma,+avx512f,+avx512bw,+avx512vl,+avx512dq,+avx512bf16"
    target = {"NUMBA_CPU_NAME": "znver4", "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"CLEARFIT_CACHE_DIR": str(tmp_path)}
    code = subprocess.check_output([sys.executable, "-c", _COMPILE], env=environment, text=True)
    assert "vdpbf16ps" in code
    assert "vfmadd" not in code
