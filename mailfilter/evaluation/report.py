"""One self-contained HTML page about a model. It holds no script and loads nothing."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..bayes.counts import Floats
from ..errors import missing_extra
from ..judging.judge import Judge
from ..store import files
from . import cloud
from .metrics import measure, sides
from .protocols import Result
from .words import Word

try:
    from jinja2 import Environment, PackageLoader
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator
except ImportError:
    raise missing_extra("report") from None

_HAM, _SPAM, _INK = "#2a6fb0", "#c8442f", "#444444"


def write_report(
    path: Path,
    title: str,
    judge: Judge,
    results: Sequence[Result],
    words: Mapping[str, list[Word]],
    online: Sequence[Result],
) -> None:
    """`online` has results that were each scored just before they were learned."""
    spam_labels = judge.model.settings.spam_labels
    thresholds = {name: x for name, x in judge.thresholds()._asdict().items() if abs(x) < np.inf}
    ham, spam = sides(results, spam_labels)
    charts = {}
    if len(ham) and len(spam):
        charts["Scores"] = _svg(_histogram(ham, spam, thresholds))
        charts["ROC curve"] = _svg(_roc(ham, spam))
    if online:
        charts["Learning curve"] = _svg(_learning(online))
    page = (
        Environment(loader=PackageLoader(__package__ or "", ""), autoescape=True)
        .get_template("report.html")
        .render(
            title=title,
            metrics=measure(results, spam_labels, thresholds["tag"]) if results else None,
            charts=charts,
            clouds={label: cloud.lay_out(some) for label, some in words.items()},
            spam_labels=spam_labels,
            box=f"0 0 {cloud.WIDTH} {cloud.HEIGHT}",
        )
    )
    with files.replacing(path) as draft:  # it holds words from mail, so it starts out private
        draft.write_text(page, encoding="utf-8")


def _axes(x: str, y: str) -> Axes:
    axes = Figure(figsize=(5, 3.1), layout="constrained").add_subplot(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return axes


def _histogram(ham: Floats, spam: Floats, thresholds: Mapping[str, float]) -> Axes:
    axes = _axes("score", "messages")
    low, high = np.percentile(np.concatenate((ham, spam)), [0.2, 99.8])
    low, high = min(low, *thresholds.values()) - 0.1, max(high, *thresholds.values()) + 0.1
    for name, scores, colour in (("ham", ham, _HAM), ("spam", spam, _SPAM)):
        counts, edges = np.histogram(scores.clip(low, high), 60, (low, high))
        axes.stairs(counts, edges, fill=True, color=colour, alpha=0.6, label=name)
    for name, value in thresholds.items():
        axes.axvline(value, color=_INK, linestyle="--", linewidth=1)
        place = axes.get_xaxis_transform()
        axes.text(
            value, 0.98, f"{name} {value:.2f}", transform=place, rotation=90, ha="right", va="top"
        )
    axes.legend(frameon=False)
    return axes


def _roc(ham: Floats, spam: Floats) -> Axes:
    axes = _axes("ham lost (%)", "spam caught (%)")
    lost = np.unique(np.geomspace(1, len(ham), 300).astype(int))
    caught = 100 * (1 - spam.searchsorted(ham[-lost], "right") / len(spam))
    axes.step(100 * lost / len(ham), caught, where="post", color=_SPAM)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    return axes


def _learning(online: Sequence[Result]) -> Axes:
    axes = _axes("lessons", "errors in the later half (%)")
    wrong = np.cumsum([0, *(result.label != result.guess for result in online)])
    ends = np.unique(np.geomspace(min(20, len(online)), len(online), 14).round().astype(int))
    axes.plot(
        ends, 100 * (wrong[ends] - wrong[ends // 2]) / (ends - ends // 2), "o-", color=_HAM, ms=4
    )
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.set_ylim(bottom=0)
    return axes


def _svg(axes: Axes) -> str:
    """Only our own words are in a chart, so it can go into the page as it is."""
    out = io.StringIO()
    figure = axes.figure
    assert isinstance(figure, Figure)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            out, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return out.getvalue()[out.getvalue().index("<svg") :]
