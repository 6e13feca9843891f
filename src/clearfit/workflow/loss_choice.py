"""`--loss auto`: whether a log link predicts a target better, and under which loss."""

from dataclasses import replace

import numpy as np

from clearfit.evaluation.objectives import VARIANCE_POWERS, Objective
from clearfit.evaluation.rows import Rows, sample_positions
from clearfit.learners.linear.tuning import tune_linear
from clearfit.learners.registry import LEARNERS
from clearfit.workflow.job import Job

# Enough rows to tell two links apart, where the difference matters.
_MOST_ROWS, _MOST_CELLS = 5000, 500_000
# A sample with fewer targets above zero than this says nothing, so all the rows are used.
_FEWEST_EVENTS = 10
# A prediction of zero has an infinite deviance. It counts as this share of the mean.
_LEAST_PREDICTION = 0.02
# Whole numbers that go down to this are counts, rather than amounts that were rounded.
_SMALL_COUNT = 2


def with_best_loss(job: Job) -> Job:
    """Fit ridge regression under both links, and compare their errors on validation rows.

    Each link is judged by squared error and by Poisson deviance, so that neither has the home
    advantage. Counts and exposures get the log link unless it is clearly worse, and other targets
    only where it is clearly better.
    """
    options, objective = job.options, job.objective
    if options.loss != "auto":
        return job.amended(loss_reason="--loss says so")
    can_choose = objective.lowest == 0 and not options.log_target
    if not (can_choose and LEARNERS[options.model].log_link):
        return job
    most = max(500, min(_MOST_ROWS, _MOST_CELLS // len(job.encoder.columns)))
    rows = sample_positions(len(job.train), most, options.seed)
    sample = job if len(rows) == job.store.count else job.take(rows)
    if np.count_nonzero(sample.train.y) < _FEWEST_EVENTS:
        sample = job.take(np.arange(len(job.train)))
    poisson = sample.amended(objective=replace(objective, name="poisson"))
    held_out, plain, logged = _validated(sample, poisson)
    leads = [_lead(judge, held_out, plain, logged) for judge in (objective, Objective("poisson"))]
    y = job.train.y
    counts = bool(np.all(y % 1 == 0) and float(y[y > 0].min()) <= _SMALL_COUNT)
    if min(leads) > -1 and max(leads) > 2 and sum(leads) > 2:
        reason = "a log link predicts the validation rows better"
    elif (counts or options.exposure) and min(leads) > -2:
        reason = f"a log link suits {'counts' if counts else 'an exposure'}, and validates as well"
    else:
        return job.amended(loss_reason="a log link does not predict the validation rows better")
    # The loss must allow the rows that were held out too, since they join the fit later.
    has_zeros = not (job.whole or job).train.y.all()
    name = "poisson" if counts else _nearest_loss(held_out, logged, has_zeros)
    if name == "poisson" and sample is job:
        # Its ridge is tuned already.
        return poisson.amended(loss_reason=reason)
    return job.amended(objective=replace(objective, name=name), loss_reason=reason)


def _validated(job: Job, poisson: Job) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Validation rows, and their predictions under squared error and under the Poisson loss."""
    scores = [tune_linear(each.problem, "ridge").validation for each in (job, poisson)]
    shared = min(map(len, scores))
    rows, plain = job.validated(scores[0][:shared])
    _, logged = poisson.validated(scores[1][:shared])
    floor = _LEAST_PREDICTION * job.objective.guesses(job.baseline, rows.targets)
    return rows, np.maximum(plain, floor), np.maximum(logged, floor)


def _lead(judge: Objective, rows: Rows, plain: np.ndarray, logged: np.ndarray) -> float:
    """By how many standard errors the log link's loss is the lower."""
    gain = judge.row_losses(rows.y, plain) - judge.row_losses(rows.y, logged)
    return rows.targets.mean(gain) / (rows.targets.standard_error(gain) or np.inf)


def _nearest_loss(rows: Rows, means: np.ndarray, has_zeros: bool) -> str:
    """The loss whose power p in Var(y) = φμᵖ has the highest Gaussian pseudo-likelihood."""
    unit = means.mean()
    squares, means = ((rows.y - means) / unit) ** 2, means / unit

    def misfit(name: str) -> float:
        variances = means ** VARIANCE_POWERS[name]
        dispersion = rows.targets.mean(squares / variances)
        return float(np.log(dispersion or 1.0)) + rows.targets.mean(np.log(variances))

    return min(("poisson", "tweedie") if has_zeros else ("poisson", "gamma"), key=misfit)
