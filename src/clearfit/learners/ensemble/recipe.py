"""Stand-ins, until the ensemble follows the learners' contract."""

from functools import partial

from clearfit.learners.linear.tuning import train_linear

train_default = train_networks = partial(train_linear, model="linear")
