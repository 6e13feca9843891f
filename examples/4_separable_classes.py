"""Logistic regression on separable data.

When a boundary splits the classes with no mistake, doubling the weights always lowers the log loss,
so no weights are best. A penalty gives the loss a lowest point again.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np

from clearfit import LogisticRegression

x = np.array([-3, -2, -1.5, -0.5, 0.5, 1.5, 2, 3])
X, y = x[:, None], (x > 0).astype(int)

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    LogisticRegression(penalty=None).fit(X, y)
print(f"With no penalty: {caught[0].category.__name__}: {caught[0].message}\n")

figure, (curves, objectives, growth) = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
line, weights = np.linspace(-3.5, 3.5, 300), np.linspace(0, 12, 300)
log_loss = np.logaddexp(0, -np.outer(weights, np.abs(x))).sum(axis=1)
objectives.plot(weights, log_loss, "k", label="no penalty")
for C, colour, dashes in [(1, "#e69f00", "--"), (10, "#009e73", "-."), (100, "#0072b2", ":")]:
    model = LogisticRegression(C=C).fit(X, y)
    weight, objective = model.coef_.item(), log_loss + weights**2 / (2 * C)
    print(f"C = {C:>3}: the best weight is {weight:.3f}")
    curves.plot(line, model.predict_proba(line[:, None])[:, 1], dashes, color=colour)
    objectives.plot(weights, objective, dashes, color=colour, label=f"C = {C}")
    objectives.plot(weight, np.interp(weight, weights, objective), "o", color=colour)
curves.plot(x, y, "ko")
curves.set(xlabel="x", ylabel="probability of class 1", title="A weaker penalty, a steeper curve")
objectives.set(
    xlabel="weight",
    ylabel="log loss + w²/2C",
    ylim=(0, 4),
    title="Only a penalty makes a lowest point",
)
objectives.legend()
strengths = np.geomspace(0.1, 1e6, 15)
growth.semilogx(
    strengths, [LogisticRegression(C=C).fit(X, y).coef_.item() for C in strengths], "ko-"
)
growth.set(xlabel="C", ylabel="weight", title="The weight grows without end")
figure.savefig("separable_classes.png")
plt.show()
