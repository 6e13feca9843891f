"""The activations side by side: their formulas, a table of their properties, and a plot."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from clearfit.maths.activations import ACTIVATIONS, ELEMENT_WISE, LeakyReLU, Sigmoid
from clearfit.trace.blocks import Heading, Paragraph, Table
from clearfit.trace.notation import number
from clearfit.trace.shown import Page
from clearfit.trace.terms import Formula, filled

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Formulas(NamedTuple):
    """How an activation is written: its `definition` in z, and the `template` of its derivative.

    There <0> is z and <1> the output a. `in_output` computes a template that reads a.
    """

    name: str
    definition: str
    template: str
    in_output: Callable[[float, float], float] | None = None

    @property
    def call(self) -> Formula:
        return Formula(f"{self.name}(<0>)", ELEMENT_WISE[self.name].value)

    @property
    def derivative(self) -> Formula:
        """In z and a."""
        gradient = ELEMENT_WISE[self.name].gradient
        return Formula(self.template, self.in_output or (lambda z, a: gradient(z)))

    @property
    def derivative_in_z(self) -> Formula:
        template = self.template.replace("<1>", self.call.template)
        return Formula(template, ELEMENT_WISE[self.name].gradient)


class Properties(NamedTuple):
    lowest: float
    highest: float
    steepest: float
    # Where the slope dies away: "both sides", "below 0" or "no".
    saturates: str
    zero_centred: bool


_LEAK = LeakyReLU().leak
_WRITTEN_OUT = [
    Formulas("identity", "z", "1"),
    Formulas("sigmoid", "1/(1 + exp(−z))", "<1>·(1 − <1>)", lambda z, a: a * (1 - a)),
    Formulas("tanh", "sinh(z)/cosh(z)", "(1 − <1>^{2})", lambda z, a: 1 - a * a),
    Formulas("relu", "max(0, z)", "[<0> > 0]"),
    Formulas("leaky_relu", f"max({_LEAK:g}·z, z)", f"({_LEAK:g} + {1 - _LEAK:g}·[<0> > 0])"),
    Formulas(
        "silu",
        "z·sigmoid(z)",
        "(<1> + sigmoid(<0>)·(1 − <1>))",
        lambda z, a: a + Sigmoid().value(z) * (1 - a),
    ),
    Formulas("step", "[z > 0]", "0"),
    Formulas("exp", "exp(z)", "<1>", lambda z, a: a),
]
BRACKET_NOTE = "$[z > 0]$ is 1 where that holds, and 0 elsewhere."


def formulas_of(name: str) -> Formulas:
    """An activation that is not written out above stands as f(z), with the derivative f′(z)."""
    known = (formulas for formulas in _WRITTEN_OUT if formulas.name == name)
    return next(known, Formulas(name, f"{name}(z)", f"{name}′(<0>)"))


def properties(name: str) -> Properties:
    """Measured on the activation that training uses, so that the table cannot drift from it."""
    activation = ACTIVATIONS[name]
    far = 40.0
    z = np.arange(-far, far + 1e-3, 2.0**-8)
    values, derivatives = activation.value(z), activation.gradient(z)
    flat_below, flat_above = np.abs(derivatives[[0, -1]]) < 1e-9
    return Properties(
        lowest=round(float(values.min()), 3) if flat_below else -np.inf,
        highest=round(float(values.max()), 3) if flat_above else np.inf,
        steepest=round(float(derivatives.max()), 3),
        saturates="both sides" if flat_above else "below 0" if flat_below else "no",
        zero_centred=bool(abs(values.mean()) < 1e-3),
    )


def activation_table() -> Page:
    """Each activation with its slope, range, saturation and whether it is centred on zero."""
    rows = []
    for name in ACTIVATIONS:
        formulas, facts = formulas_of(name), properties(name)
        rows.append(
            [
                name,
                f"${formulas.definition}$",
                f"${filled(formulas.template, ['z', 'a'])}$",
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

    rows = math.ceil((len(ACTIVATIONS) + 1) / 4)
    figure = Figure(figsize=(11, 2.7 * rows), layout="constrained")
    panels = list(figure.subplots(rows, 4, sharex=True, sharey=True).flat)
    z = np.linspace(-5, 5, 1001)
    for panel, name in zip(panels, ACTIVATIONS, strict=False):
        activation, facts = ACTIVATIONS[name], properties(name)
        derivatives = activation.gradient(z)
        flat = np.abs(derivatives) <= 0.1 * facts.steepest
        panel.fill_between(
            z, -2, 3, where=flat, color="0.92", lw=0, label="slope under 10% of its top"
        )
        panel.axhline(0, color="0.6", linewidth=0.6)
        panel.plot(z, activation.value(z), color="#0072b2", linewidth=2, label="value")
        panel.plot(z, derivatives, "--", color="#d55e00", label="slope")
        centred = "zero-centred" if facts.zero_centred else "not zero-centred"
        panel.set(xlim=(-5, 5), ylim=(-1.5, 2.5), xlabel="z")
        panel.set_title(
            f"{name}\n{facts.lowest:g} to {facts.highest:g}, {centred}".replace("inf", "∞"), size=10
        )
    for spare in panels[len(ACTIVATIONS) :]:
        spare.axis("off")
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure
