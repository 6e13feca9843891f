"""Learning rate and scaling, in batch and stochastic descent.

The steepest direction of the loss limits the learning rate, and the flattest sets the pace. Columns
in different units pull those two apart. Standardising brings them back together.
"""

import matplotlib.pyplot as plt
import numpy as np

from clearfit import DivergenceError, LMSRegressor

EPOCHS = 30
random = np.random.default_rng(0)
rooms, area = random.normal(0, 1, 60), random.normal(0, 6, 60)
raw = np.column_stack([rooms, area])
price = 3 * rooms + 0.5 * area + random.normal(0, 0.5, 60)


def descend(X, rate, batch_size=None, epochs=EPOCHS):
    """The weights at the start and after each epoch. With a=0 and c2=0, the rate stays c1."""
    model = LMSRegressor(
        batch_size, c1=rate, c2=0, a=0, fit_intercept=False, max_iter=epochs,
        gradient_tol=0, error_tol=0, random_state=0,
    )  # fmt: skip
    return np.vstack([[0, 0], model.fit(X, price).history_["coef"]])


def loss(X, weights):
    return 0.5 * ((weights @ X.T - price) ** 2).sum(axis=-1)


def limit(X):
    """Batch descent converges only below this rate: 2 over the steepest curvature."""
    return 2 / np.linalg.eigvalsh(X.T @ X)[-1]


try:
    descend(raw, 1.5 * limit(raw), epochs=5000)
except DivergenceError as error:
    print(f"Above the limit: {error}\n")

figure, panels = plt.subplots(2, 2, figsize=(10, 8), layout="constrained")
for (name, X), (paths, losses) in zip(
    {"raw": raw, "standardised": raw / raw.std(axis=0)}.items(), panels.T, strict=True
):
    best = np.linalg.lstsq(X, price)[0]
    grid = np.stack(np.meshgrid(np.linspace(-0.5, 5, 80), np.linspace(-1, 4.8, 80)), axis=-1)
    paths.contour(grid[..., 0], grid[..., 1], np.sqrt(loss(X, grid)), 15, colors="0.85")
    paths.plot(*best, "k*", markersize=12, zorder=3)
    for label, share, batch_size, colour, marker in [
        ("batch, small rate", 0.05, None, "#e69f00", "s"),
        ("batch, near the limit", 0.9, None, "#0072b2", "o"),
        ("stochastic", 0.5, 1, "#009e73", "^"),
    ]:
        path = descend(X, share * limit(X), batch_size)
        style = {"color": colour, "marker": marker, "markersize": 3, "linewidth": 1, "label": label}
        paths.plot(*path.T, **style)
        losses.semilogy(loss(X, path), **style)
        print(f"{name:>12}, {label:<21}: loss {loss(X, path[-1]):7.2f} after {EPOCHS} epochs")
    paths.set(title=f"{name} columns", xlabel="weight of rooms", ylabel="weight of area")
    losses.set(xlabel="epoch", ylabel="loss", ylim=(5, 1000))
panels[1, 1].legend()
figure.savefig("learning_rate.png")
plt.show()
