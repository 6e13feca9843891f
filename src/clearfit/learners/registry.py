"""Every learner, by name. This loads no numerical library, so that `--help` can list them."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from clearfit.errors import InputError

if TYPE_CHECKING:
    from clearfit.evaluation.objectives import Objective
    from clearfit.evaluation.progress import Progress
    from clearfit.learners.problem import Problem, Trained


class Learner(NamedTuple):
    """`function` names a `function(problem, progress, *arguments) -> Trained` in this package.

    A `reference` is only for scale in a comparison: its model cannot be saved.
    """

    function: str
    arguments: tuple[str, ...] = ()
    numbers: bool = True
    log_link: bool = True
    on_disk: bool = True
    products: bool = True
    reference: bool = False

    def train(self, problem: "Problem", progress: "Progress") -> "Trained":
        module, _, name = self.function.rpartition(".")
        train: Callable[..., Trained] = getattr(import_module(f"{__package__}.{module}"), name)
        return train(problem, progress, *self.arguments)


_LINEAR = "linear.tuning.train_linear"
LEARNERS = {
    "auto": Learner("ensemble.recipe.train_default"),
    "linear": Learner(_LINEAR, ("linear",)),
    "ridge": Learner(_LINEAR, ("ridge",)),
    "lasso": Learner(_LINEAR, ("lasso",)),
    "elastic-net": Learner(_LINEAR, ("elastic-net",)),
    "logistic": Learner(_LINEAR, ("logistic",), numbers=False),
    "perceptron": Learner(_LINEAR, ("perceptron",), numbers=False, on_disk=False),
    "sgd": Learner(_LINEAR, ("sgd",), log_link=False, on_disk=False),
    "mlp": Learner("ensemble.recipe.train_networks", products=False),
    "baseline": Learner("references.train_baseline", reference=True),
    "conjunctions": Learner("conjunctions.train_conjunctions", reference=True),
    "decision-tree": Learner("references.train_tree", reference=True),
    "gradient-boosting": Learner("references.train_boosting", reference=True),
}
MODELS = tuple(name for name, learner in LEARNERS.items() if not learner.reference)


def require_suited(name: str, objective: "Objective", degree: int, in_memory: bool) -> None:
    """Refuse what this learner cannot do, and say what can."""
    learner = LEARNERS[name]
    if not (objective.classifies or learner.numbers):
        raise InputError(
            f"--model {name} predicts classes, but the task is regression. Use --model linear, or "
            "add --task classification."
        )
    if objective.log_link and not learner.log_link:
        raise InputError(f"--model {name} cannot fit --loss {objective.name}. Use --model linear.")
    if degree > 1 and not learner.products:
        raise InputError("--degree is for linear models: a network learns products by itself.")
    if not (in_memory or learner.on_disk):
        raise InputError(
            f"--model {name} needs the table in memory, and it is too large. "
            "--model linear reaches the optimum that it aims for."
        )
