import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clearfit.report.charts import Axis
from clearfit.report.scales import number, scale_for

VALUES = st.lists(
    st.floats(-1e100, 1e100, allow_subnormal=False) | st.sampled_from([np.nan, np.inf]), max_size=5
)


@settings(max_examples=300)
@given(VALUES, st.booleans(), st.sampled_from(["number", "share", "whole"]))
def test_a_scale_holds_every_value_and_its_ticks_differ(values, log, unit):
    scale = scale_for(Axis(unit=unit, log=log), [values])
    drawn = [value for value in values if np.isfinite(value) and (value > 1e-100 or not log)]
    places = scale.place([*drawn, *scale.ticks])
    assert np.all((places > -1e-3) & (places < 1 + 1e-3))
    assert len(set(scale.labels)) == len(scale.ticks) <= 7


@pytest.mark.parametrize(
    ("axis", "ends", "labels"),
    [
        (Axis(), [0, 500_001], ["0", "100k", "200k", "300k", "400k", "500k"]),
        (Axis(), [-0.21, 0.11], ["−0.2", "−0.1", "0", "0.1"]),
        (Axis(unit="share"), [0, 1], ["0", "20%", "40%", "60%", "80%", "100%"]),
        (Axis(unit="whole"), [1, 3], ["1", "2", "3"]),
        (Axis(log=True), [1e-6, 1e-2], ["10⁻⁶", "10⁻⁵", "10⁻⁴", "10⁻³", "10⁻²"]),
        (Axis(unit="date"), [1.28e9, 1.38e9], ["2011", "2012", "2013"]),
    ],
)
def test_ticks_are_round(axis, ends, labels):
    assert scale_for(axis, [ends]).labels == labels


def test_numbers_are_written_as_people_read_them():
    values = [46168.4, -0.5, 0, 999.6, 1.5e-7, np.nan]
    assert [number(v) for v in values] == ["46,168", "−0.500", "0", "1,000", "1.50e−07", "–"]
