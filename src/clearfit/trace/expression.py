"""Reverse-mode differentiation of an arithmetic expression."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from clearfit.errors import InputError
from clearfit.trace.blocks import Block, Equation, Equations, Heading, Paragraph
from clearfit.trace.expression_graph import Step, Use, graph_of
from clearfit.trace.inputs import finite_number
from clearfit.trace.notation import as_text, factor, number
from clearfit.trace.parser import Node, normalised, parse
from clearfit.trace.shown import Shown
from clearfit.trace.terms import PRODUCT, Formula, Quantity, Term, filled, total


@dataclass(frozen=True, repr=False)
class ExpressionTrace(Shown):
    """An expression's `value`, its `gradients` by variable, and the `steps` that led to them."""

    value: float
    gradients: dict[str, float]
    steps: Sequence[Step]

    def blocks(self) -> list[Block]:
        output = self.steps[-1].name
        variables = [step for step in self.steps if step.is_variable]
        given = ", ".join(f"${step.name} = {number(step.value)}$" for step in variables)
        backward = [line for step in reversed(self.steps) for line in self._backward(step)]
        return [
            Heading(f"The gradient of ${output} = {self.steps[-1].expanded}$", 1),
            Paragraph(
                f"{'At ' + given + '. ' if given else ''}Each node shows its value and "
                "its gradient, "
                f"the slope of ${output}$ in that node. Each link shows the gradient that it "
                "carries back."
            ),
            graph_of(self.steps),
            Heading("Forward: the values"),
            Equations(
                [self._forward(s) for s in self.steps if s.operands]
                or [(output, number(self.value))]
            ),
            Heading("Backward: the gradients"),
            Paragraph(
                "Each node passes back its own gradient times its slope in each operand. "
                "Where a node is used more than once, the contributions add up."
            ),
            Equations(backward),
        ]

    def _forward(self, step: Step) -> Equation:
        assert step.formula is not None
        return self._applied(step.formula, step).equation(Quantity(step.name, step.value))

    def _backward(self, step: Step) -> Iterator[Equation]:
        output = self.steps[-1].name
        name = f"∂{output}/∂{step.name}"
        if step is self.steps[-1]:
            yield name, "1"
        elif step.uses:
            terms = []
            for use in step.uses:
                user = self.steps[use.user]
                arriving = Quantity(f"(∂{output}/∂{user.name})", user.gradient)
                terms.append(PRODUCT(arriving, self._applied(use.derivative, user)))
            *forms, result = total(terms).equation(Quantity(name, step.gradient))
            shares = step.shares.working(step.gradient)[:-1] if len(terms) > 1 else []
            yield *forms, *shares, result

    def _applied(self, formula: Formula, step: Step) -> Term:
        return formula(*(Quantity(self.steps[i].name, self.steps[i].value) for i in step.operands))


def trace_expression(expression: str, /, **values: float) -> ExpressionTrace:
    """The value and gradients of `expression` at the given values of its variables.

    >>> trace_expression("x**2*y + y + 2", x=3, y=4).gradients
    {'x': 24.0, 'y': 10.0}
    """
    if not isinstance(expression, str):
        raise InputError("Give the expression as text, such as 'x**2 + 1'.")
    point = {normalised(name): finite_number(name, value) for name, value in values.items()}
    nodes = parse(expression, point)
    with np.errstate(all="ignore"):
        steps = _forward_pass(nodes, point)
        _backward_pass(nodes, steps)
    found = {n.name: s.gradient for n, s in zip(nodes, steps, strict=True) if n.is_variable}
    return ExpressionTrace(
        steps[-1].value, {n: found.get(normalised(n), 0.0) for n in values}, steps
    )


def _forward_pass(nodes: Sequence[Node], point: Mapping[str, float]) -> list[Step]:
    # The names of intermediate results must not be those of the user's variables.
    free = [
        letter
        for letter in "fvguFVGU"
        if not any(re.fullmatch(rf"{letter}_?\d*", n) for n in point)
    ]
    output, letter = (*free, "result", "node")[:2]
    numbering = count(1)
    steps: list[Step] = []
    for node in nodes:
        if node.operation is None:
            value = point[node.name] if node.constant is None else node.constant
            name = (
                re.sub(r"^(\w)_?(\d+)$", r"\1_{\2}", node.name) if node.is_variable else node.name
            )
            steps.append(Step(name, value, node.is_variable, expanded=name))
            continue
        operands, formula = [steps[i] for i in node.operands], node.operation.formula
        value = float(formula.compute(*(np.float64(operand.value) for operand in operands)))
        if not math.isfinite(value):
            raise _undefined("value", node, operands, value)
        steps.append(
            Step(
                output if node is nodes[-1] else f"{letter}_{{{next(numbering)}}}",
                value,
                any(operand.varies for operand in operands),
                expanded=filled(formula.template, list(_bracketed(formula.template, operands))),
                formula=formula,
                definition=filled(formula.template, [operand.name for operand in operands]),
                operands=node.operands,
            )
        )
    return steps


def _backward_pass(nodes: Sequence[Node], steps: Sequence[Step]) -> None:
    steps[-1].gradient = 1.0
    for position in reversed(range(len(nodes))):
        node, step = nodes[position], steps[position]
        if node.operation is None:
            continue
        operands = [steps[i] for i in node.operands]
        for slot, derivative in enumerate(node.operation.derivatives):
            if (operand := operands[slot]).varies:
                local = float(derivative.compute(*(np.float64(each.value) for each in operands)))
                operand.uses.append(Use(position, slot, derivative, step.gradient * local))
                operand.gradient += step.gradient * local
                if not math.isfinite(operand.gradient):
                    raise _undefined("slope", node, operands, local)


def _undefined(what: str, node: Node, operands: Sequence[Step], result: float) -> InputError:
    assert node.operation is not None
    text = as_text(
        filled(node.operation.formula.template, [factor(step.value) for step in operands])
    )
    outside = math.isnan(result) or any(step.value == 0 for step in operands)
    if outside and node.operation.domain:
        return InputError(f"{text} has no {what}: {node.operation.domain}.")
    return InputError(f"The {what} of {text} is too large for floating point.")


# How tightly each operator binds. A function, a name or a number binds tightest.
_BINDING = {"<0> + <1>": 1, "<0> − <1>": 1, "−<0>": 1, "<0>·<1>": 2, "<0>/<1>": 2, "<0>^{<1>}": 3}


def _bracketed(template: str, operands: Sequence[Step]) -> Iterator[str]:
    """The operands written out in full, in brackets where the order of operations needs them."""
    outer = _BINDING.get(template, 0)
    for slot, operand in enumerate(operands):
        inner = _BINDING.get(operand.formula.template, 4) if operand.formula else 4
        if outer == 3:
            needed = slot == 0 and inner <= outer
        else:
            needed = inner <= outer if slot == len(operands) - 1 else inner < outer
        yield f"({operand.expanded})" if needed else operand.expanded
