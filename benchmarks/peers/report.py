"""The results as a Markdown table and a chart."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from .entrants import ENTRANTS
from .problems import Case
from .runner import Result

COLUMNS = ("glmnet", "glmstar", "adelie", "skglm", "celer", "scikit-learn")  # the other peers share one
LEGEND = """\
Times are in seconds (`bayes`: per 1,000 effective draws of the slowest coefficient), with the tolerance
used in small print. soslasso runs at its default. The fastest peer is in bold, and a ratio is its time over
soslasso's. `>` marks a bound: the run was stopped before it reached the accuracy."""
NOTICEABLE = 0.01  # seconds


@dataclass
class Ratio:
    value: float
    is_bound: bool

    def __str__(self) -> str:
        return f"{'>' * self.is_bound}{self.value:.{0 if self.value >= 20 else 1 if self.value >= 2 else 2}f}x"


@dataclass
class Row:
    case: Case
    shape: tuple[int, int]
    results: dict[str, Result]

    @property
    def fastest_peer(self) -> str | None:
        peers = [name for name in self.results if name in ENTRANTS and ENTRANTS[name].is_peer]
        timed = [name for name in peers if math.isfinite(self.results[name].seconds)]
        return min(timed, key=lambda name: self.results[name].seconds, default=None)

    @property
    def ratio(self) -> Ratio | None:
        theirs, own = self.results.get(self.fastest_peer), self.results.get("soslasso")
        if not (theirs and own and own.status == "accurate" and math.isfinite(theirs.seconds)):
            return None
        return Ratio(theirs.seconds / own.seconds, theirs.status == "capped")

    def cells(self) -> list[str]:
        others = [name for name in self.results if name not in ("soslasso", *COLUMNS)]
        return [
            self.case.name,
            "{:,} x {:,}".format(*self.shape),
            *map(self._time, ("soslasso", *COLUMNS)),
            ", ".join(f"{name} {self._time(name)}" for name in others),
            str(self.ratio or ""),
        ]

    def brief_cells(self) -> list[str]:
        name, size, own, *_, ratio = self.cells()
        return [name.removeprefix("drawn-"), size, own, f"{self.fastest_peer} {self._time(self.fastest_peer)}", ratio]

    def _time(self, name: str) -> str:
        result = self.results.get(name)
        if result is None or not math.isfinite(result.seconds):
            return result.status if result else ""
        text = f"{'>' * (result.status == 'capped')}{result.seconds:.3g}"
        text = f"**{text}**" if name == self.fastest_peer else text
        has_tolerance = result.tolerance and result.status == "accurate" and name != "soslasso"
        return f"{text} <sub>{result.tolerance:.0e}</sub>" if has_tolerance else text


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def geometric_mean(rows: list[Row]) -> Ratio | None:
    """Over the penalised paths. There is none unless every one of them has a ratio."""
    ratios = [row.ratio for row in rows if row.case.in_mean]
    if not ratios or None in ratios:
        return None
    return Ratio(statistics.geometric_mean(r.value for r in ratios), any(r.is_bound for r in ratios))


def page(rows: list[Row], conditions: list[str]) -> str:
    header = ["problem", "size", "soslasso", *COLUMNS, "other", "ratio"]
    parts = ["# Benchmark results", LEGEND, markdown_table(header, [row.cells() for row in rows])]
    if mean := geometric_mean(rows):
        count = sum(row.case.in_mean for row in rows)
        parts.append(
            f"Geometric mean over the {count} lasso, elastic-net, group, MCP and SCAD paths other than "
            f"`lasso-tall`: **{mean}**."
        )
    return "\n\n".join([*parts, _notes(rows, conditions)]) + "\n"


def _notes(rows: list[Row], conditions: list[str]) -> str:
    failures = [
        f"{name} failed on `{row.case.name}`: `{result.note[-100:].replace('`', '')}`"
        for row in rows
        for name, result in row.results.items()
        if result.status == "failed"
    ]
    return "\n".join(f"- {line}" for line in conditions + failures)


def _summary(label: str, rows: list[Row]) -> list[str]:
    ratios = [row.ratio.value for row in rows]
    figures = (str(Ratio(pick(ratios), False)) for pick in (statistics.median, min))
    return [label, str(len(ratios)), *figures, str(sum(ratio < 1 for ratio in ratios))]


def sweep_page(rows: list[Row], conditions: list[str]) -> str:
    """A summary, and then every problem from the worst ratio up."""
    rated = sorted((row for row in rows if row.ratio), key=lambda row: row.ratio.value)
    groups = {
        "all": rated,
        "where the peer takes over 10 ms": [r for r in rated if r.results[r.fastest_peer].seconds > NOTICEABLE],
    }
    for work, label in {"fit": "single fits", "path": "paths", "cv": "cross-validation"}.items():
        groups[label] = [row for row in rated if row.case.settings["work"] == work]
    summary = [_summary(label, own) for label, own in groups.items() if own]
    listed = [row.brief_cells() for row in [*rated, *(row for row in rows if not row.ratio)]]
    parts = [
        "# The random sweep",
        markdown_table(["problems", "number", "median ratio", "worst", "slower than the peer"], summary),
        "A name gives the loss with any number of responses or classes, the penalty, the call, and how X was stored. "
        "Times are in seconds, and the marks are those of [the results](results.md).",
        markdown_table(["problem", "size", "soslasso", "fastest peer", "ratio"], listed),
    ]
    return "\n\n".join([*parts, _notes(rows, conditions)]) + "\n"


def draw_chart(rows: list[Row], file: Path) -> None:
    """A bar for each problem that a peer can solve, from parity to the ratio."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.ratio]
    panels = {
        "Paths of 100 penalties": [row for row in rows if row.case.in_mean or row.case.name == "lasso-tall"],
    }
    panels["Other work"] = [row for row in rows if row not in panels["Paths of 100 penalties"]]
    figure = Figure(figsize=(12, 1.4 + 0.23 * max(map(len, panels.values()))), layout="constrained")
    for ax, (title, shown) in zip(figure.subplots(1, 2, sharex=True), panels.items(), strict=True):
        for place, row in enumerate(shown):
            ratio = row.ratio
            ax.barh(place, ratio.value - 1, left=1, color="#2a6fb0" if ratio.value >= 1 else "#e39b3b")
            end = (max(ratio.value, 1), place)
            ax.annotate(f"{ratio} {row.fastest_peer}", end, (4, 0), textcoords="offset points", va="center", size=8)
        ax.set_yticks(range(len(shown)), [row.case.name for row in shown], size=9)
        ax.set(xscale="log", title=title, ylim=(len(shown) - 0.3, -0.7), xmargin=0.2)
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.axvline(1, color="grey", linewidth=0.8)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("The fastest peer's time over soslasso's, at the same accuracy.", size=11)
    figure.savefig(file, dpi=130)
