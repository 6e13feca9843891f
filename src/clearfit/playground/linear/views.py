"""What the linear view is sent to draw. Places are shares of the way across and down a square."""

import functools
from itertools import pairwise

import numpy as np
from contourpy import contour_generator

from clearfit.playground import maps, views
from clearfit.playground.features import REACH
from clearfit.playground.linear.descent import SHOWN
from clearfit.playground.linear.problem import Problem, problem_of
from clearfit.playground.linear.run import LinearRun
from clearfit.playground.settings import BaseSettings, LinearSettings
from clearfit.playground.views import View
from clearfit.trace.blocks import Heading, Paragraph
from clearfit.trace.linear_step import StepTrace
from clearfit.trace.render.html import unstyled

MAP_SIDE = 80
GRAPH_POINTS = 241
LANDSCAPE_SIDE = 91
CONTOURS = 11
_OFFERED = ("line", "wave", "slope", "apart", "xor", "circle")

Lines = list[list[list[float]]]


def catalogue() -> View:
    return views.common_catalogue(LinearSettings(), _OFFERED)


def scene(run: LinearRun) -> View:
    problem, settings = run.problem, run.settings
    same_points = settings.model_dump(include=BaseSettings.model_fields.keys() - {"l1", "l2"})
    return views.common_scene(run) | {
        "unused": [] if run.points.classes else ["classifier"],
        "kind": problem.kind,
        "names": problem.names,
        "minimum": None if problem.minimum is None else problem.minimum.tolist(),
        "best_fit": [] if problem.minimum is None else _fit(problem, problem.minimum),
        # A network takes two inputs.
        "network": None if run.points.is_graph else same_points,
    }


def frame(run: LinearRun) -> View:
    problem, output_map = run.problem, None
    if not run.points.is_graph:
        outputs = _map_features(problem) @ run.weights
        if problem.kind != "lms":
            outputs = np.tanh(outputs / 2) if problem.kind == "logistic" else np.sign(outputs)
        output_map = maps.signed_map(outputs)
    return views.common_frame(run) | {
        "weights": run.weights.tolist(),
        "rate": run.schedule.rate(float(run.descent.updates)),
        "updates": run.descent.updates,
        "output_map": output_map,
        "fit": _fit(problem, run.weights),
        "landscape": _landscape(run),
    }


def stepped(point: int, trace: StepTrace, settings: LinearSettings) -> View:
    """One update's working, cut at its headings. What comes before the first goes with it."""
    _, *blocks = trace.blocks()
    starts = [at for at, block in enumerate(blocks) if isinstance(block, Heading)]
    titles = [block.text for block in blocks if isinstance(block, Heading)]
    parts = [blocks[start + 1 : stop] for start, stop in pairwise([*starts, len(blocks)])]
    note = [Paragraph("Here $x$ holds the point's features after scaling.")] * settings.scaled
    parts[0] = [*blocks[: starts[0]], *note, *parts[0]]
    stages = zip(titles, map(unstyled, parts), strict=True)
    return {"point": point, "stages": [{"title": title, "html": html} for title, html in stages]}


@functools.lru_cache(maxsize=4)
def _map_features(problem: Problem) -> np.ndarray:
    return problem.features(maps.pixels(MAP_SIDE))


def _fit(problem: Problem, weights: np.ndarray) -> Lines:
    """The curve of a graph, or the boundary between classes."""
    if problem.points.is_graph:
        curve = np.linspace([-REACH, 0.0], [REACH, 0.0], GRAPH_POINTS)
        curve[:, 1] = problem.features(curve) @ weights
        return [_rounded(views.shares(curve))]
    if not problem.points.classes:
        return []
    centres = (np.arange(MAP_SIDE) + 0.5) / MAP_SIDE
    scores = (_map_features(problem) @ weights).reshape(MAP_SIDE, MAP_SIDE)
    return _contours(centres, centres, scores, [0.0])


def _landscape(run: LinearRun) -> View:
    """The loss over two weights, with the others held at the minimum or else where they stand."""
    problem = run.problem
    held = run.weights if problem.minimum is None else problem.minimum
    centre, half = _window(run)

    def placed(pairs: np.ndarray) -> np.ndarray:
        return views.shares((pairs - centre) * (REACH / half))

    names = ("w₁", "b" if len(held) == 2 else "w₂")
    return {
        "axes": [
            {"name": name, "low": middle - half, "high": middle + half}
            for name, middle in zip(names, centre.tolist(), strict=True)
        ],
        **_level_lines(problem, tuple(held), tuple(centre), half),
        "origin": _rounded(placed(np.zeros(2))),
        "minimum": None if problem.minimum is None else _rounded(placed(held[SHOWN])),
        "paths": {
            name: _rounded(placed(each.path)) for name, each in run.descents._asdict().items()
        },
        "diverged": [name for name, each in run.descents._asdict().items() if each.diverged_at],
    }


def _window(run: LinearRun) -> tuple[np.ndarray, float]:
    """Its centre and half its side. It is square, so that a circle looks like one."""
    problem = run.problem
    if problem.minimum is None:
        size = max(float(np.abs(each.weights[SHOWN]).max()) for each in run.descents)
        return np.zeros(2), 2.0 ** np.ceil(np.log2(max(1.1 * size, 2 * run.schedule.rate(0.0))))
    # A straight model is framed by its unpenalised minimum, so that a penalty is seen to pull.
    free = (
        problem_of(run.settings.changed(l1=0, l2=0)).minimum if run.settings.degree == 1 else None
    )
    goal = (problem.minimum if free is None else free)[SHOWN]
    return goal / 3, max(1.5 * float(np.abs(goal).max()), 1.0 if run.points.classes else 0.25)


@functools.lru_cache(maxsize=8)
def _level_lines(
    problem: Problem, held: tuple[float, ...], centre: tuple[float, float], half: float
) -> View:
    """The contours; and with a penalty, its own level line and the loss's through the minimum."""
    steps = np.linspace(-half, half, LANDSCAPE_SIDE)
    # With 0 on the grid, the diamond's corners are sharp.
    across, up = (np.union1d(middle + steps, [0.0]) for middle in centre)
    weights = np.tile(held, (len(up), len(across), 1))
    weights[..., 0], weights[..., 1] = np.meshgrid(across, up)
    grid = 0.5 + (across - centre[0]) / (2 * half), 0.5 - (up - centre[1]) / (2 * half)
    losses = problem.training_loss(weights)
    # Squares would space the rings of a bowl evenly. Cubes put more along a narrow valley.
    levels = losses.min() + np.ptp(losses) * np.linspace(0.08, 0.92, CONTOURS) ** 3
    lines: View = {
        "contours": _contours(*grid, losses, levels.tolist()),
        "ball": [],
        "touching": [],
    }
    if problem.minimum is not None and (problem.settings.l1 or problem.settings.l2):
        penalties = problem.penalty.value(weights).sum(axis=-1)
        lines["ball"] = _contours(*grid, penalties, [problem.penalty.value(problem.minimum).sum()])
        lines["touching"] = _contours(
            *grid, losses, [float(problem.training_loss(problem.minimum))]
        )
    return lines


def _contours(across: np.ndarray, down: np.ndarray, z: np.ndarray, levels: list[float]) -> Lines:
    found = contour_generator(across, down, z, line_type="Separate").multi_lines(levels)
    return [_rounded(np.asarray(line)) for lines in found for line in lines]


def _rounded(shares: np.ndarray) -> list:
    """A canvas drops a line whose end is too far away."""
    return shares.astype(np.float64).clip(-1000, 1000).round(4).tolist()
