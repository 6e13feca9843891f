"""Losses, penalties, activations, optimisers, schedules and norms, each written once.

A *formula* is a NamedTuple of numbers whose methods are pure, element-wise NumPy code. Called
from Python they work on arrays; called from a kernel they work on scalars and vector registers
(see `clearfit.kernels.formulas`). So a method branches with `np.where`, never with `if`, and a
formula has at least one field, which Numba needs. Formulas of different classes compare equal
when their fields do: tell them apart by type.
"""
