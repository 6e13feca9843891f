"""Backpropagation by hand.

Follow one example through a small network, write the backward pass yourself, have it checked, and
then repeat the step and watch the output near its target.
"""

import matplotlib.pyplot as plt
import numpy as np

from clearfit import Network

W1, b1 = np.array([[0.15, 0.2], [0.25, 0.3]]), np.array([0.35, 0.35])
W2, b2 = np.array([[0.4, 0.45]]), np.array([0.6])
x, y = np.array([0.05, 0.1]), 0.01
network = Network([W1, W2], [b1, b2], ["sigmoid", "sigmoid"])
print(network.trace(x, y, learning_rate=0.5), end="\n\n")

hidden = 1 / (1 + np.exp(-(W1 @ x + b1)))
output = 1 / (1 + np.exp(-(W2 @ hidden + b2)))
delta2 = (output - y) * output * (1 - output)
for attempt, delta1 in [
    ("First try", W2.T @ delta2),
    ("Second try", W2.T @ delta2 * hidden * (1 - hidden)),
]:
    weight_gradients = [np.outer(delta1, x), np.outer(delta2, hidden)]
    print(f"{attempt}. {network.check_gradients(x, y, weight_gradients, [delta1, delta2])}")

traces = [network.trace(x, y, learning_rate=0.5)]
for _ in range(60):
    traces.append(traces[-1].updated.trace(x, y, learning_rate=0.5))

figure, (outputs, errors) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
outputs.plot([trace.activations[-1] for trace in traces], color="#0072b2")
outputs.axhline(y, color="0.5", linestyle=":")
outputs.set(xlabel="step", ylabel="output", title="The output moves towards its target")
for layer, colour, dashes in [(2, "#0072b2", "-"), (1, "#d55e00", "--")]:
    sizes = [np.abs(trace.deltas[layer - 1]).max() for trace in traces]
    errors.semilogy(sizes, dashes, color=colour, label=f"layer {layer}")
errors.set(xlabel="step", ylabel="largest |δ|", title="Less error reaches the first layer")
errors.legend()
figure.savefig("backpropagation.png")
plt.show()
