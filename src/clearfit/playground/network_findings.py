"""The faults of a network, and the changes that might mend each."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from clearfit.diagnosis.flexible import check_underfitting
from clearfit.diagnosis.layers import check_layers, layer_health
from clearfit.diagnosis.records import Change
from clearfit.diagnosis.trials import Symptom
from clearfit.network.trainer import Trainer
from clearfit.playground.features import inputs_at
from clearfit.playground.findings import Clinic
from clearfit.playground.settings import MAX_NEURONS, Settings

# A layer whose weights have shrunk to this share of their first size passes on next to nothing.
COLLAPSED = 0.25
# A loss that climbs by this share of the loss of guessing is jumping about, not descending.
RESTLESS = 0.05

_RATES = (0.1, 0.03, 0.01, 0.003, 0.001)
_NO_PENALTY: Change = {"l1": 0.0, "l2": 0.0, "dropout": 0.0}
_ROOMY = (MAX_NEURONS, MAX_NEURONS)


class NetworkClinic(Clinic[Settings, Trainer]):
    def signs(self) -> list[Symptom]:
        if diverging := self.check_rate():
            return diverging + self._wreckage
        if self._has_collapsed():
            return [self.held_back()]
        overfitting = self.check_overfitting()
        # A network that is short of neurons drives those that it has to saturation.
        others = [each for each in self._layers if each.code != "saturated_units"]
        # One that is still improving has not shown yet what it can fit. One that cannot even fit
        # its training points is too small, however much worse it does on others.
        if (overfitting or (self.has_stalled and not others)) and check_underfitting(self.study):
            return [*others, self._underfitting()]
        return self._layers + overfitting

    def symptoms(self) -> list[Symptom]:
        signs = self.signs()
        codes = {symptom.code for symptom in signs}
        if self.is_solved or codes & {"diverging", "strong_penalty"}:
            return signs
        if not (signs or self.has_stalled):
            return signs
        if self._is_penalised and self.halves_the_loss(_NO_PENALTY):
            return [self.held_back()]
        losses = self.recent_losses or [0.0]
        is_restless = np.max(losses - np.minimum.accumulate(losses)) > RESTLESS * self.guess
        is_wrecked = self.run.now.epoch and self._wreckage
        if (is_restless or is_wrecked) and any(map(self.halves_the_loss, self._lower_rates())):
            return [self.overshooting(), *self._wreckage]
        if "overfitting" in codes and any(map(self._outdoes_training, self._fresh_starts())):
            return [self._underfitting() if s.code == "overfitting" else s for s in signs]
        return signs

    def changes(self, code: str) -> Iterable[Change]:
        settings, slower = self.settings, self._lower_rates()
        redrawn: Change = {"seed": (settings.seed + 1) % 2**31}
        simple: list[Change]
        match code:
            case "diverging":
                simple = slower
            case "strong_penalty":
                weaker: Change = {
                    name: min(getattr(settings, name), 0.001) for name in ("l1", "l2")
                }
                simple = [weaker, {"dropout": 0.0}, _NO_PENALTY]
            case "exploding_gradients":
                simple = [redrawn, *slower]
            case "vanishing_gradients":
                simple = [{"activation": "tanh"}, {"activation": "relu"}, redrawn]
                simple += [{"activation": "tanh", "layers": (4, 4)}]
            case "dead_units":
                simple = [*slower, {"activation": "leaky_relu"}, {"activation": "tanh"}, redrawn]
            case "saturated_units":
                simple = [*slower, {"activation": "relu"}, redrawn]
            case "overfitting":
                return self._restraints()
            case _:
                simple = [{"layers": (MAX_NEURONS,)}, {"layers": _ROOMY}, {"activation": "tanh"}]
                simple += [{"learning_rate": 0.03}, redrawn]
        return [*simple, *self._fresh_starts()]

    @cached_property
    def _layers(self) -> list[Symptom]:
        run, study = self.run, self.study
        X = inputs_at(run.points.coordinates[: run.cut], self.settings.features)
        errors = study.train.outputs.reshape(run.cut, -1) - study.target_columns
        found = check_layers(layer_health(run.now.state.model.layers(), X, errors))
        # Neurons that are sure of the right answer saturate too, and that does no harm.
        return [each for each in found if not (self.is_solved and each.code == "saturated_units")]

    @property
    def _wreckage(self) -> list[Symptom]:
        """What too high a rate leaves behind. Vanishing gradients only follow from these."""
        marks = ("exploding_gradients", "dead_units", "saturated_units")
        return [symptom for symptom in self._layers if symptom.code in marks]

    @property
    def _is_penalised(self) -> bool:
        return any(getattr(self.settings, name) for name in _NO_PENALTY)

    def _has_collapsed(self) -> bool:
        first, now = (each.state.model.weights for each in (self.run.checkpoints[0], self.run.now))
        shares = [np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(now, first, strict=True)]
        is_shrunk = bool(self.settings.l1 or self.settings.l2) and min(shares) < COLLAPSED
        return bool(is_shrunk and self.run.now.train_loss > 0.9 * self.guess)

    def _underfitting(self) -> Symptom:
        message = "The network cannot follow the pattern, even in its training points."
        return Symptom("underfitting", f"{message} {self.standing}")

    def _outdoes_training(self, change: Change) -> bool:
        """Whether another network does better on test points than this one does on its own."""
        trial = self.trial(change)
        return trial is not None and trial.run.now.test_loss < self.run.now.train_loss

    def _lower_rates(self) -> list[Change]:
        rate = self.settings.learning_rate
        lower = [other for other in _RATES if other < rate / 2]
        return [{"learning_rate": other} for other in lower or [float(f"{rate / 10:.1g}")]]

    def _fresh_starts(self) -> list[Change]:
        """Settings that learn every built-in set, for a run with several things wrong."""
        features = tuple(dict.fromkeys(("x1", "x2", *self.settings.features)))
        sound: Change = {"layers": _ROOMY, "activation": "tanh", "optimiser": "adam"}
        sound |= {"features": features, "batch_size": min(self.settings.batch_size, 10)}
        return [sound | {"learning_rate": rate} | _NO_PENALTY for rate in (0.01, 0.003)]

    def _restraints(self) -> list[Change]:
        settings = self.settings
        penalties: list[Change] = [
            {"l2": l2} for l2 in (0.001, 0.003, 0.01, 0.03) if l2 > settings.l2
        ]
        more: list[Change] = [
            {"train_share": share} for share in (50, 80) if share > settings.train_share
        ]
        smaller: list[Change] = [{"layers": (4,)}] if sum(settings.layers) > 4 else []
        both = [change | penalty for change in more[-1:] for penalty in penalties[:2]]
        return [*penalties, *more, *smaller, *self._lower_rates()[-2:], *both]
