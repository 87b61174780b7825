"""The results as a Markdown table and a chart."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from .entrants import ENTRANTS
from .problems import Case
from .runner import Result

COLUMNS = ("glmnet", "adelie", "skglm", "celer", "scikit-learn")  # the other peers share one
LEGEND = """\
Times are in seconds (`bayes`: per 1,000 effective draws of the slowest coefficient), with the tolerance
used in small print. The fastest peer is in bold. A ratio is its time over soslasso's; in brackets, over
soslasso's at the default tolerance. `>` marks a bound: the run was stopped before it reached the accuracy."""


@dataclass
class Ratio:
    value: float
    is_bound: bool

    def __str__(self) -> str:
        return f"{'>' * self.is_bound}{self.value:.{0 if self.value >= 20 else 1 if self.value >= 2 else 2}f}x"

    def verdict(self, target: float) -> str:
        return f"{target:g}x {'met' if self.value >= target else 'unknown' if self.is_bound else '**missed**'}"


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

    def ratio(self, rival: str | None, ours: str = "soslasso") -> Ratio | None:
        theirs, own = self.results.get(rival), self.results.get(ours)
        if not (theirs and own and own.status == "accurate" and math.isfinite(theirs.seconds)):
            return None
        return Ratio(theirs.seconds / own.seconds, theirs.status == "capped")

    def cells(self) -> list[str]:
        others = [name for name in self.results if name not in ("soslasso", "default", "prototype", *COLUMNS)]
        ratio, at_default = self.ratio(self.fastest_peer), self.ratio(self.fastest_peer, "default")
        verdicts = [ratio.verdict(self.case.target)] if ratio and self.case.target else []
        prototype = self._time("prototype")
        if lead := self.ratio("prototype"):
            prototype += f" = {lead}"
            verdicts.append(f"prototype {lead.verdict(self.case.prototype_target)}")
        return [
            self.case.name,
            "{:,} x {:,}".format(*self.shape),
            *map(self._time, ("soslasso", "default", *COLUMNS)),
            ", ".join(f"{name} {self._time(name)}" for name in others),
            prototype,
            f"{ratio} ({at_default or 'none'})" if ratio else "",
            "; ".join(verdicts),
        ]

    def _time(self, name: str) -> str:
        result = self.results.get(name)
        if result is None or not math.isfinite(result.seconds):
            return result.status if result else ""
        text = f"{'>' * (result.status == 'capped')}{result.seconds:.3g}"
        text = f"**{text}**" if name == self.fastest_peer else text
        has_tolerance = result.tolerance and result.status == "accurate" and name != "default"
        return f"{text} <sub>{result.tolerance:.0e}</sub>" if has_tolerance else text


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def geometric_mean(rows: list[Row], ours: str = "soslasso") -> Ratio | None:
    """Over the penalised paths. There is none unless every one of them has a ratio."""
    ratios = [row.ratio(row.fastest_peer, ours) for row in rows if row.case.in_mean]
    if not ratios or None in ratios:
        return None
    return Ratio(statistics.geometric_mean(r.value for r in ratios), any(r.is_bound for r in ratios))


def page(rows: list[Row], conditions: list[str]) -> str:
    header = ["problem", "size", "soslasso", "default tol", *COLUMNS, "other", "prototype", "ratio", "target"]
    parts = ["# Benchmark results", LEGEND, markdown_table(header, [row.cells() for row in rows])]
    if mean := geometric_mean(rows):
        count = sum(row.case.in_mean for row in rows)
        parts.append(
            f"Geometric mean over the {count} lasso, elastic-net, group, MCP and SCAD paths other than "
            f"`lasso-tall`: **{mean}** ({geometric_mean(rows, 'default') or 'none'}); {mean.verdict(4)}."
        )
    failures = [
        f"{name} failed on `{row.case.name}`: {result.note}"
        for row in rows
        for name, result in row.results.items()
        if result.status == "failed"
    ]
    parts.append("\n".join(f"- {line}" for line in conditions + failures))
    return "\n\n".join(parts) + "\n"


def draw_chart(rows: list[Row], file: Path) -> None:
    """A bar for each problem that a peer can solve, from parity to the ratio."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.ratio(row.fastest_peer)]
    panels = {
        "Paths of 100 penalties": [row for row in rows if row.case.in_mean or row.case.name == "lasso-tall"],
    }
    panels["Other work"] = [row for row in rows if row not in panels["Paths of 100 penalties"]]
    figure = Figure(figsize=(12, 1.4 + 0.23 * max(map(len, panels.values()))), layout="constrained")
    for ax, (title, shown) in zip(figure.subplots(1, 2, sharex=True), panels.items(), strict=True):
        for place, row in enumerate(shown):
            ratio, target = row.ratio(row.fastest_peer), row.case.target
            ax.barh(place, ratio.value - 1, left=1, color="#2a6fb0" if ratio.value >= target else "#e39b3b")
            ax.plot([target, target], [place - 0.4, place + 0.4], color="black", linewidth=1)
            end = (max(ratio.value, target), place)
            ax.annotate(f"{ratio} {row.fastest_peer}", end, (4, 0), textcoords="offset points", va="center", size=8)
        ax.set_yticks(range(len(shown)), [row.case.name for row in shown], size=9)
        ax.set(xscale="log", title=title, ylim=(len(shown) - 0.3, -0.7), xmargin=0.2)
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.axvline(1, color="grey", linewidth=0.8)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("The fastest peer's time over soslasso's, at the same accuracy. Ticks mark the targets.", size=11)
    figure.savefig(file, dpi=130)
