"""AND, OR, XOR, and the (x, x²) lift.

One perceptron draws one straight line. That is enough for AND and OR, but not for XOR. There are
two ways out: a hidden layer that makes new features, or features that you make yourself.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from sklearn.exceptions import ConvergenceWarning

from clearfit import Network, Perceptron

warnings.simplefilter("ignore", ConvergenceWarning)
figure, panels = plt.subplots(2, 3, figsize=(11, 7), layout="constrained")


def draw(panel, title, predict, X, y):
    low, high = X.min(axis=0) - 0.5, X.max(axis=0) + 0.5
    across, up = np.meshgrid(*np.linspace(low, high, 200).T)
    regions = predict(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    panel.pcolormesh(
        across, up, regions, cmap=ListedColormap(["#fae8c2", "#c2ddec"]), vmin=0, vmax=1
    )
    panel.plot(*X[y == 0].T, "o", color="#e69f00", markersize=10)
    panel.plot(*X[y == 1].T, "s", color="#0072b2", markersize=10)
    panel.set_title(title)
    print(f"{title}: {np.sum(predict(X).ravel() == y)} of {len(y)} right")


corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
gates = {"AND": np.array([0, 0, 0, 1]), "OR": np.array([0, 1, 1, 1]), "XOR": np.array([0, 1, 1, 0])}
for panel, (gate, y) in zip(panels[0], gates.items(), strict=True):
    model = Perceptron(tol=None, max_iter=100, random_state=0).fit(corners, y)
    draw(panel, f"{gate} by a perceptron", model.predict, corners, y)
    print(f"  converged: {model.converged_}, after {model.mistakes_} mistakes")

# The hidden neurons are OR and NAND, and the output is their AND.
network = Network([[[20, 20], [-20, -20]], [[20, 20]]], [[-10, 30], [-30]], "step")
draw(panels[1, 0], "XOR by a hidden layer", network.predict, corners, gates["XOR"])

x = np.array([-2, -1.6, -1.3, -0.7, -0.3, 0, 0.3, 0.7, 1.3, 1.6, 2])
inside = (np.abs(x) < 1).astype(int)
for panel, title, second in [
    (panels[1, 1], "|x| < 1 from x alone", 0 * x),
    (panels[1, 2], "|x| < 1 from (x, x²)", x**2),
]:
    X = np.column_stack([x, second])
    model = Perceptron(tol=None, max_iter=100, random_state=0).fit(X, inside)
    draw(panel, title, model.predict, X, inside)
figure.savefig("and_or_xor.png")
plt.show()
