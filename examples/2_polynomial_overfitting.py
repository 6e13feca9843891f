"""Polynomial overfitting.

Each extra power lowers the error on the training points. Past some degree the curve follows their
noise, and the error on new points climbs. A ridge penalty tames the same powers.
"""

import matplotlib.pyplot as plt
import numpy as np

from clearfit import LinearRegression, Ridge

random = np.random.default_rng(2)


def sample(size):
    x = np.linspace(-1, 1, size)
    return x, np.sin(np.pi * x) + random.normal(0, 0.25, size)


def powers(x, degree):
    return x[:, None] ** np.arange(1, degree + 1)


def error(model, x, y):
    return np.sqrt(np.mean((model.predict(powers(x, model.n_features_in_)) - y) ** 2))


(x, y), (x_test, y_test) = sample(15), sample(400)
degrees = range(1, 15)
fits = {degree: LinearRegression().fit(powers(x, degree), y) for degree in degrees}
shown = {f"degree {degree}": fits[degree] for degree in (1, 3, 14)}
shown["degree 14, ridge"] = Ridge(alpha=0.01).fit(powers(x, 14), y)

figure, panels = plt.subplot_mosaic("abe;cde", figsize=(11, 5.5), layout="constrained")
for letter, (name, model) in zip("abcd", shown.items(), strict=True):
    print(
        f"{name:>16}: training error {error(model, x, y):.3f}, test error "
        f"{error(model, x_test, y_test):.3f}"
    )
    panels[letter].plot(x_test, np.sin(np.pi * x_test), color="0.8")
    panels[letter].plot(
        x_test, model.predict(powers(x_test, model.n_features_in_)), color="#0072b2"
    )
    panels[letter].plot(x, y, "o", color="#e69f00")
    panels[letter].set(title=name, ylim=(-2, 2))
panels["e"].plot(
    degrees, [error(fits[d], x, y) for d in degrees], "o-", color="#0072b2", label="training"
)
panels["e"].plot(
    degrees, [error(fits[d], x_test, y_test) for d in degrees], "s--", color="#d55e00", label="test"
)
panels["e"].set(
    xlabel="degree", xticks=degrees[::2], ylabel="root mean squared error", ylim=(0, 1.5)
)
panels["e"].legend()
figure.savefig("polynomial_overfitting.png")
plt.show()
