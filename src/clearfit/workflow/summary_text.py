"""The summary of a fit or of an evaluation, as plain text."""

import textwrap
from typing import Any

from clearfit.diagnosis.display import figure, printable
from clearfit.diagnosis.records import Tried

_WIDTH = 100
_LABEL_WIDTH = 10
_MOST_NAMES, _MOST_CLASSES = 12, 30
_SCORE_NAMES = {"rmse": "RMSE", "mae": "MAE", "r2": "R²", "auc": "AUC"}


def describe_fit(summary: dict[str, Any]) -> str:
    # The settings of networks are sentences of jargon, which --json has.
    numbers = {name: x for name, x in summary["settings"].items() if isinstance(x, float)}
    settings = ", ".join(f"{name} = {value:.3g}" for name, value in numbers.items())
    rows = f"{summary['train_rows']:,} rows for training and {summary['test_rows']:,} for testing"
    facts = [
        _entry("Task", f"{summary['task']} of {summary['target']!r}: {summary['task_reason']}"),
        _entry("Loss", _loss(summary)),
        _entry("Positive", _positive(summary)),
        _entry("Model", summary["model_description"] + (f" ({settings})" if settings else "")),
        _entry("Split", f"{rows}; {summary['split_description']}"),
        _entry("Time", summary.get("time") or ""),
        _entry("Naive", (summary.get("naive") or {}).get("description", "")),
        _entry("Saved", _saved(summary)),
        _entry("Numbers", _some(summary["numeric"])),
        _entry("Categories", _some(summary["categorical"])),
        _entry("Text", _some(summary.get("text", []))),
        *_dropped(summary["dropped"]),
    ]
    return _paragraphs(["\n".join(filter(None, facts)), *_scores(summary), *_judgement(summary)])


def describe_evaluation(summary: dict[str, Any]) -> str:
    heading = f"Scores for {summary['target']!r} on {summary['test_rows']:,} rows"
    if summary["threshold"] is not None:
        heading += f", flagging {str(summary['positive'])!r} from {summary['threshold']:g} up"
    return _paragraphs([heading, *_scores(summary), *_judgement(summary)])


def _loss(summary: dict[str, Any]) -> str:
    if not summary.get("loss_reason"):
        return ""
    link = "" if summary["loss"] == "squared" else ", with a log link"
    advice = "" if "--loss" in summary["loss_reason"] else " (--loss chooses another)"
    return f"{summary['loss']}{link}: {summary['loss_reason']}{advice}"


def _positive(summary: dict[str, Any]) -> str:
    if summary.get("positive") is None or len(summary["classes"]) != 2:
        return ""
    return f"{str(summary['positive'])!r}, the class that average precision and the charts describe"


def _saved(summary: dict[str, Any]) -> str:
    rows = summary.get("fitted_rows", 0)
    if rows <= summary["train_rows"]:
        return ""
    return (
        f"refitted on all {rows:,} rows; the scores were measured before the test rows joined "
        "(--no-refit saves the scored model)"
    )


def _judgement(summary: dict[str, Any]) -> list[str]:
    return [_entry("Verdict", summary["verdict"]), *map(_finding, summary["findings"])]


def _finding(finding: dict[str, Any]) -> str:
    entries = [
        _entry("Finding", "{code}: {message}".format(**finding)),
        _entry("Remedy", finding["remedy"]),
        _entry("Tried", f"{Tried(**finding['tried'])}." if finding.get("tried") else ""),
    ]
    return "\n".join(filter(None, entries))


def _paragraphs(paragraphs: list[str]) -> str:
    return printable("\n\n".join(paragraphs))


def _entry(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=label.ljust(_LABEL_WIDTH + 2),
        subsequent_indent=" " * (_LABEL_WIDTH + 2),
        # An option in a remedy is meant to be pasted, so it stays in one piece.
        break_long_words=False,
        break_on_hyphens=False,
    )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def _dropped(reasons: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    return [_entry("Dropped", f"{_some(names)}: {why}") for why, names in by_reason.items()]


def _scores(summary: dict[str, Any]) -> list[str]:
    others = [key for key in ("baseline", "naive", "train", "at_fit") if summary.get(key)]
    rows = [["", "test", "± std. error", *(key.replace("_", " ") for key in others)]]
    for name, value in summary["test"].items():
        number = _amount if name in ("rmse", "mae", "deviance") else _share
        cells = [number(value), _error(summary["uncertainty"][name])]
        rows.append([_SCORE_NAMES.get(name, name.replace("_", " ")), *cells])
        rows[-1] += [number(summary[key].get(name)) for key in others]
    return [_table(rows), *([_recalls(summary)] if "recall" in summary else [])]


def _recalls(summary: dict[str, Any]) -> str:
    recall = {label: share for label, share in summary["recall"].items() if share is not None}
    labels, heading = list(recall), "class"
    if len(labels) > _MOST_CLASSES:
        labels = sorted(labels, key=recall.__getitem__)[:_MOST_CLASSES]
        heading = f"class (the worst {_MOST_CLASSES} of {len(recall):,})"
    errors, counts = summary["recall_uncertainty"], summary["class_rows"]
    rows = [[c, _share(recall[c]), _error(errors[c]), f"{counts[c]:,}"] for c in labels]
    return _table([[heading, "recall", "± std. error", "test rows"], *rows])


def _amount(value: float | None) -> str:
    if value is None:
        return "-"
    return figure(value) if value >= 999.95 else f"{value:#.4g}"


def _share(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:z.4f}" if abs(value) < 1000 else figure(value)


def _error(value: float | None) -> str:
    return "" if value is None else f"± {figure(value)}"


def _table(rows: list[list[str]]) -> str:
    widths = [max(_LABEL_WIDTH, *map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
