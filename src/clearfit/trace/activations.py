"""The activations side by side: their formulas, a table of their properties, and a plot."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clearfit.maths.activations import ACTIVATIONS
from clearfit.trace.blocks import Heading, Paragraph, Table
from clearfit.trace.notation import number
from clearfit.trace.shown import Page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Formulas(NamedTuple):
    """How an activation is written. In `slope`, <z> is its argument and <a> its value."""

    name: str
    value: str
    slope: str

    def slope_at(self, z: str, a: str | None = None) -> str:
        return self.slope.replace("<a>", a or f"{self.name}(<z>)").replace("<z>", z)


class Properties(NamedTuple):
    lowest: float
    highest: float
    steepest: float
    # Where the slope dies away: "both sides", "below 0" or "no".
    saturates: str
    zero_centred: bool


FORMULAS = {
    formulas.name: formulas
    for formulas in [
        Formulas("identity", "z", "1"),
        Formulas("sigmoid", "1/(1 + exp(−z))", "<a>·(1 − <a>)"),
        Formulas("tanh", "sinh(z)/cosh(z)", "(1 − <a>^{2})"),
        Formulas("relu", "max(0, z)", "[<z> > 0]"),
        Formulas("leaky_relu", "max(0.01·z, z)", "(0.01 + 0.99·[<z> > 0])"),
        Formulas("silu", "z·sigmoid(z)", "(<a> + sigmoid(<z>)·(1 − <a>))"),
        Formulas("step", "[z > 0]", "0"),
    ]
}
# The output of a Poisson regression, and never a hidden activation.
EXPONENTIAL = Formulas("exp", "exp(z)", "<a>")
BRACKET_NOTE = "$[z > 0]$ is 1 where that holds, and 0 elsewhere."


def properties(name: str) -> Properties:
    """Measured on the activation that training uses, so that the table cannot drift from it."""
    activation = ACTIVATIONS[name]
    far = 40.0
    z = np.arange(-far, far + 1e-3, 2.0**-8)
    values, slopes = activation.value(z), activation.gradient(z)
    flat_below, flat_above = np.abs(slopes[[0, -1]]) < 1e-9
    return Properties(
        lowest=round(float(values.min()), 3) if flat_below else -np.inf,
        highest=round(float(values.max()), 3) if flat_above else np.inf,
        steepest=round(float(slopes.max()), 3),
        saturates="both sides" if flat_above else "below 0" if flat_below else "no",
        zero_centred=bool(abs(values.mean()) < 1e-3),
    )


def activation_table() -> Page:
    """Each activation with its slope, range, saturation and whether it is centred on zero."""
    rows = []
    for name, formulas in FORMULAS.items():
        facts = properties(name)
        rows.append(
            [
                name,
                f"${formulas.value}$",
                f"${formulas.slope_at('z', 'a')}$",
                f"${number(facts.lowest)}$ to ${number(facts.highest)}$",
                number(facts.steepest),
                facts.saturates,
                "yes" if facts.zero_centred else "no",
            ]
        )
    header = ["name", "value $a$", "slope", "range", "top slope", "saturates", "zero-centred"]
    note = (
        f"{BRACKET_NOTE} Where an activation saturates, its slope is nearly 0 and little gradient "
        "passes back through it. The step function passes none, so it cannot be trained this way."
    )
    return Page([Heading("Activations", 1), Table(header, rows), Paragraph(note)])


def activation_plot() -> "Figure":
    """A panel for each activation: its value, its slope, and the stretches where it is flat."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.4), layout="constrained")
    *panels, key = figure.subplots(2, 4, sharex=True, sharey=True).flat
    z = np.linspace(-5, 5, 1001)
    for panel, name in zip(panels, FORMULAS, strict=True):
        activation, facts = ACTIVATIONS[name], properties(name)
        slopes = activation.gradient(z)
        flat = np.abs(slopes) <= 0.1 * facts.steepest
        panel.fill_between(
            z, -2, 3, where=flat, color="0.92", lw=0, label="slope under 10% of its top"
        )
        panel.axhline(0, color="0.6", linewidth=0.6)
        panel.plot(z, activation.value(z), color="#0072b2", linewidth=2, label="value")
        panel.plot(z, slopes, "--", color="#d55e00", label="slope")
        centred = "zero-centred" if facts.zero_centred else "not zero-centred"
        panel.set(xlim=(-5, 5), ylim=(-1.5, 2.5), xlabel="z")
        panel.set_title(
            f"{name}\n{facts.lowest:g} to {facts.highest:g}, {centred}".replace("inf", "∞"), size=10
        )
    key.axis("off")
    key.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure
