"""Ridge against lasso.

Ridge takes away a share of each weight, so weights shrink but never vanish. Lasso takes away the
same amount from each and stops at zero, so it drops the columns that matter least.
"""

import matplotlib.pyplot as plt
import numpy as np

from clearfit import Lasso, Ridge, trace_step

print(trace_step("lms", x=[1, 0.1], y=2.1, weights=[2, 0.03], l1=0.5, l2=0.5), end="\n\n")

random = np.random.default_rng(1)
X = random.normal(size=(50, 10))
true_weights = np.array([3, -2, 1, 0, 0, 0, 0, 0, 0, 0])
y = X @ true_weights + random.normal(0, 1, 50)

figure, panels = plt.subplots(1, 2, figsize=(10, 4.5), sharey=True, layout="constrained")
for panel, kind, alphas in zip(
    panels, [Ridge, Lasso], [np.geomspace(0.5, 5000, 40), np.geomspace(0.005, 5, 40)], strict=True
):
    path = np.array([kind(alpha=alpha).fit(X, y).coef_ for alpha in alphas])
    print(
        f"{kind.__name__} at alpha = {alphas[25]:.3g}: {np.sum(path[25] == 0)} of 10 weights "
        "are exactly 0"
    )
    useful = panel.semilogx(alphas, path[:, true_weights != 0], color="#0072b2", linewidth=2)
    useless = panel.semilogx(alphas, path[:, true_weights == 0], color="#e69f00", linewidth=1)
    panel.set(title=kind.__name__, xlabel="strength of the penalty, alpha")
panels[0].set_ylabel("weight")
panels[0].legend([useful[0], useless[0]], ["columns that matter", "noise"])
figure.savefig("ridge_and_lasso.png")
plt.show()
