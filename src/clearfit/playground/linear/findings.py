"""The faults of a linear model's run, and the changes that might mend each."""

from collections.abc import Iterable

import numpy as np

from clearfit.diagnosis.records import Change, Finding
from clearfit.diagnosis.trials import Remedy, Symptom, Trials
from clearfit.maths.penalties import Penalty
from clearfit.playground.actions import Place
from clearfit.playground.findings import PATIENCE_EPOCHS, Clinic
from clearfit.playground.linear.descent import Descents
from clearfit.playground.linear.problem import Problem, problem_of
from clearfit.playground.settings import LinearSettings
from clearfit.playground.wording import advice, loss_figure
from clearfit.solvers.online.lms import LMS

# The shape of the fit is judged once a student has had the time to watch it settle.
SETTLED_EPOCHS = 30
# Descent is late if this share of the way from zero weights to the minimum is still to go.
FAR = 0.1

_NO_PENALTY: Change = {"l1": 0.0, "l2": 0.0}
_RESTRAINT: Change = {"l2": 0.1}


class LinearClinic(Clinic[LinearSettings, Descents]):
    @property
    def problem(self) -> Problem:
        return problem_of(self.settings)

    @property
    def weights(self) -> np.ndarray:
        return getattr(self.run.now.state, self.settings.descent).weights

    def signs(self) -> list[Symptom]:
        # A perceptron's mistakes come and go at any rate.
        is_judged = self.problem.kind != "perceptron" or self.run.diverged
        if is_judged and (diverging := self.check_rate()):
            return diverging
        was_placed = any(isinstance(action, Place) for action in self.run.now.actions)
        if self.run.now.epoch < SETTLED_EPOCHS and not was_placed:
            return []
        return (
            self._check_penalty()
            or self._check_degree()
            or self._check_progress()
            or self.check_overfitting() + self._check_separation()
        )

    def changes(self, code: str) -> Iterable[Change]:
        settings = self.settings
        rates: list[Change] = [{"c1": c1} for c1 in (0.1, 0.3, 1.0)]
        match code:
            case "diverging":
                safe = self._safe_c1(settings), self._safe_c1(settings.changed(scaled=True))
                return [{"scaled": True}, {"c1": safe[0]}, {"scaled": True, "c1": safe[1]}]
            case "strong_penalty":
                return [{name: min(getattr(settings, name), 0.01) for name in _NO_PENALTY}]
            case "unscaled_features":
                return [{"scaled": True}, *({"scaled": True} | rate for rate in rates)]
            case "not_converged":
                return [*rates, {"a": 0.0}, {"a": 0.5}, {"c1": 0.3, "a": 0.0}]
            case "underfitting":
                higher = [degree for degree in (2, 3, 5) if degree > settings.degree]
                return [
                    {"degree": degree} | rest
                    for rest in ({}, {"scaled": True, "c1": 0.3, "a": 0.0})
                    for degree in higher
                ]
        lower: list[Change] = [{"degree": n} for n in (1, 2, 3) if n < settings.degree]
        more: Change = {"train_share": max(settings.train_share, 60)}
        return [*lower, {"l2": max(settings.l2, 0.01)}, {"l2": max(settings.l2, 0.1)}, more]

    def treated(self, symptom: Symptom) -> Finding:
        if symptom.code != "separation":
            return super().treated(symptom)

        # Larger weights do no harm to the test loss, so this remedy is judged by their length.
        def length(change: Change) -> np.ndarray | None:
            trial = self.trial(change)
            return np.linalg.norm(trial.weights[None, :-1], axis=1) if trial else None

        trials = Trials(length, "length of the weights")
        return self.tried(symptom, Remedy(advice(_RESTRAINT), _RESTRAINT, True, trials))

    def _check_penalty(self) -> list[Symptom]:
        """At the minimum itself, the penalties leave the model little better than guessing."""
        free = problem_of(self.settings.changed(**_NO_PENALTY))
        minimum = self.problem.minimum
        if free is self.problem or minimum is None:
            return []
        loss = self.problem.training_loss(minimum)
        least = 0.0 if free.minimum is None else free.training_loss(free.minimum)
        return [self.held_back()] if loss > max(0.75 * self.guess, 2 * least) else []

    def _check_degree(self) -> list[Symptom]:
        """A higher degree does far better on test points than this one can on its own."""
        degree, errors = self.settings.degree, self.problem.errors_by_degree()
        own, rivals = errors[degree - 1][0], [test for _, test in errors[degree:]]
        if self.is_solved or min(rivals, default=own) >= 0.6 * own:
            return []
        shape = f"polynomial of degree {degree}" if degree > 1 else "line"
        best = f"The best has a training loss of {loss_figure(own)}"
        if self.run.points.classes:
            best = f"Logistic regression at its best gets {own:.0%} of the training points wrong"
        return [Symptom("underfitting", f"No {shape} fits these points. {best}.")]

    def _check_progress(self) -> list[Symptom]:
        problem, run = self.problem, self.run
        if problem.minimum is None or run.now.epoch - run.stretch[0].epoch < PATIENCE_EPOCHS:
            return []
        now, least, first = map(
            problem.objective, (self.weights, problem.minimum, 0 * self.weights)
        )
        if now - least <= FAR * (first - least) or now < 1.1 * least:
            return []
        best = float(problem.training_loss(problem.minimum))
        message = (
            f"After {run.now.epoch:,} epochs the training loss is "
            f"{loss_figure(run.now.train_loss)}, and at the minimum it is {loss_figure(best)}."
        )
        if self.settings.scaled:
            return [Symptom("not_converged", message)]
        cause = "Unscaled features make a narrow valley, along which descent crawls."
        return [Symptom("unscaled_features", f"{cause} {message}")]

    def _check_separation(self) -> list[Symptom]:
        problem = self.problem
        is_due = problem.kind == "logistic" and self.run.now.epoch >= PATIENCE_EPOCHS
        if not (is_due and problem.is_separable):
            return []
        message = (
            "A boundary can get every training point right. Larger weights then always lower the "
            "loss, so they never stop growing."
        )
        return [Symptom("separation", message)]

    @staticmethod
    def _safe_c1(settings: LinearSettings) -> float:
        """From the rate at which the LMS rule cannot overshoot. Log loss curves less still."""
        problem, size = problem_of(settings), 1 if settings.descent == "stochastic" else None
        X, y = problem.X[: problem.cut, :-1].copy(), problem.y[: problem.cut].copy()
        # The rule adds up its rows' gradients, where these descents take the mean.
        rule = LMS(X, y, size, Penalty(l2=settings.l2 * problem.cut), fit_intercept=True)
        divisor = settings.c2 + (settings.a == 0)
        return min(float(f"{rule.safe_rate() * rule.batch_size * divisor:.1g}"), 10.0)
