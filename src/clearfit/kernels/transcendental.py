"""exp, log and their relatives on `Lanes`, accurate to a few units in the last place.

LLVM would call the C library once per lane; these are branch-free polynomials instead.
Results below the smallest normal number come out as 0.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

# log 2 in two parts. The first has few bits, so its product with an exponent is exact.
_LOG2_HIGH = 0.693359375
_LOG2_LOW = -2.1219444005469058277e-4


class _Format(NamedTuple):
    bits: int
    fraction_bits: int
    bias: int
    exp_terms: int
    log_terms: int


_FORMATS = {"float": _Format(32, 23, 127, 7, 5), "double": _Format(64, 52, 1023, 13, 10)}


def _format(x: Any) -> _Format:
    return _FORMATS[str(getattr(x.value.type, "element", x.value.type))]


def _integers(like: Any, bits: int) -> ir.Type:
    count = getattr(like.value.type, "count", None)
    return ir.VectorType(ir.IntType(bits), count) if count else ir.IntType(bits)


def _bits(x: Any) -> ir.Value:
    return x.builder.bitcast(x.value, _integers(x, _format(x).bits))


def _from_bits(like: Any, bits: ir.Value) -> Any:
    return type(like)(like.builder, like.builder.bitcast(bits, like.value.type))


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Σ cᵢxⁱ. Terms are paired, which halves the chain of dependent instructions."""
    if len(coefficients) == 1:
        return coefficients[0]
    pair = coefficients[0] + coefficients[1] * x
    if len(coefficients) == 2:
        return pair
    return pair + x * x * _polynomial(x, coefficients[2:])


def _split_exp(x: Any) -> tuple[Any, Any]:
    """2ⁿ and eʳ − 1, where x = n·log 2 + r. The power is 0 or infinite beyond the format."""
    form = _format(x)
    x = np.clip(x, -form.bias * math.log(2), (form.bias + 1) * math.log(2))
    # Adding this rounds to a whole number and leaves the biased exponent in the lowest bits.
    shift = 1.5 * 2.0**form.fraction_bits + form.bias
    shifted = x * (1 / math.log(2)) + shift
    exponent = shifted - shift
    rest = x - exponent * _LOG2_HIGH - exponent * _LOG2_LOW
    bits = _bits(shifted)
    power = _from_bits(x, x.builder.shl(bits, bits.type(form.fraction_bits)))
    series = [1 / math.factorial(term + 1) for term in range(form.exp_terms)]
    return power, rest * _polynomial(rest, series)


def _exp(x: Any) -> Any:
    power, excess = _split_exp(x)
    return power * (1.0 + excess)


def _tanh(x: Any) -> Any:
    power, excess = _split_exp(-2.0 * np.abs(x))
    exp_minus_one = power * excess + (power - 1.0)
    return np.copysign(exp_minus_one / (2.0 + exp_minus_one), x)


def _log(x: Any) -> Any:
    """x = 2ⁿ·m with m between √½ and √2, and log m = 2·atanh((m − 1)/(m + 1))."""
    form, builder, bits = _format(x), x.builder, _bits(x)
    root_half = _bits(np.ones_like(x) * math.sqrt(0.5))
    whole = builder.ashr(builder.sub(bits, root_half), bits.type(form.fraction_bits))
    mantissa = _from_bits(x, builder.sub(bits, builder.shl(whole, bits.type(form.fraction_bits))))
    # Only AVX-512 converts a vector of 64-bit integers.
    short = builder.trunc(whole, _integers(x, 32))
    exponent = type(x)(builder, builder.sitofp(short, x.value.type))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = _polynomial(ratio * ratio, [2 / (2 * term + 1) for term in range(form.log_terms)])
    result = exponent * _LOG2_HIGH + (ratio * series + exponent * _LOG2_LOW)
    special = np.where(x == 0.0, -np.inf, np.where(x > 0.0, x, np.nan))
    return np.where((x > 0.0) & (x < np.inf), result, special)


def _log1p(x: Any) -> Any:
    rounded = 1.0 + x
    lost = np.where(np.abs(x) < 1.0, (x - (rounded - 1.0)) / rounded, 0.0)
    return _log(rounded) + lost


FUNCTIONS: dict[Any, Callable[[Any], Any]] = {
    np.exp: _exp,
    np.tanh: _tanh,
    np.log: _log,
    np.log1p: _log1p,
}
