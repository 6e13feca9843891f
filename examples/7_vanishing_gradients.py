"""Vanishing gradients and dead units.

On its way back, the error is multiplied by each layer's slope. A sigmoid's is at most 1/4, so
little reaches the first layers. ReLU's slope is 1, but only while the unit is on: a large step can
push a unit below zero for every row, and then no gradient brings it back.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.exceptions import ConvergenceWarning

from clearfit import MLPClassifier, diagnose

warnings.simplefilter("ignore", ConvergenceWarning)
X = np.random.default_rng(0).normal(size=(400, 2))
y = (np.hypot(*X.T) < 1.2).astype(int)


def trained(name, **settings):
    """Each layer's health after training. Prints what the diagnosis finds wrong with them."""
    model = MLPClassifier(max_iter=40, batch_size=20, random_state=0, **settings).fit(X, y)
    diagnosis = diagnose(model, X, y)
    print(f"{name}: accuracy {model.score(X, y):.2f}")
    for finding in diagnosis.findings:
        if finding.code in ("vanishing_gradients", "dead_units"):
            print(f"  {finding.code}: {finding.message}")
    return diagnosis.layers


figure, (gradients, dead) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
styles = [("o-", "#0072b2"), ("s--", "#e69f00"), ("^:", "#009e73")]
for activation, (marks, colour) in zip(["relu", "sigmoid", "tanh"], styles, strict=True):
    layers = trained(
        f"8 layers of {activation}",
        hidden_layer_sizes=[16] * 8, activation=activation, solver="sgd", learning_rate_init=0.01,
    )  # fmt: skip
    sizes = [layer.gradient_size for layer in layers]
    gradients.semilogy(range(1, 10), sizes, marks, color=colour, label=activation)
gradients.set(
    xlabel="layer", ylabel="size of the gradient", title="Sigmoids starve the first layers"
)
gradients.legend()

for rate, (marks, colour) in zip([0.003, 0.1, 1], styles, strict=True):
    layers = trained(f"ReLU at rate {rate}", hidden_layer_sizes=[32] * 3, learning_rate_init=rate)
    shares = [100 * layer.dead_share for layer in layers[:-1]]
    dead.plot([1, 2, 3], shares, marks, color=colour, label=f"rate {rate}")
dead.set(
    xlabel="layer", xticks=[1, 2, 3], ylabel="dead units, %", title="Large steps kill ReLU units"
)
dead.legend()
figure.savefig("vanishing_gradients.png")
plt.show()
