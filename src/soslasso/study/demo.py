"""The demonstration: SOS Lasso against a lasso per subject, on a simulated study whose truth is known."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from soslasso.datasets import SimulatedStudy, simulate_study
from soslasso.formats.atomic import atomic_file, atomic_folder, check_folder
from soslasso.report import new_figure
from soslasso.study.drawing import strongest
from soslasso.study.reading.images import Mask
from soslasso.study.result import StudyResult
from soslasso.study.schema import read_settings
from soslasso.study.workflow import Study

_N_ALPHAS, _MAP_PERMUTATIONS = 10, 39
_SUBJECTS_SHOWN = 4
_SIGNED = LinearSegmentedColormap.from_list("signed", ["#1150a8", "#e6e8ed", "#c4200f"])


class Recovery:
    """One method's test accuracy, its weights on the simulator's voxels, and how they compare with the truth."""

    def __init__(self, result: StudyResult, simulated: SimulatedStudy) -> None:
        (weights,) = result.weights.values()
        volumes = [own.mask.image(weights[own.id]) for own in result.plan.subjects if isinstance(own.mask, Mask)]
        self.weights = np.array([volume.get_fdata()[simulated.mask] for volume in volumes])
        self.n_clusters = 0 if result.evidence is None else len(result.evidence)
        self.accuracy = result.summary["test_score"]
        informative, selected = np.array(simulated.truth) != 0, self.weights != 0
        self.found = selected[informative].mean()
        # The same share, keeping only as many of a subject's largest weights as it has informative voxels.
        ranks = np.argsort(np.argsort(-np.abs(self.weights), axis=1), axis=1)
        self.on_top = (selected & (ranks < informative.sum(axis=1, keepdims=True)))[informative].mean()


def run_demo(out: Path, jobs: int | None = None) -> dict[str, Recovery]:
    """Write the study to `out/simulated`, SOS Lasso's results to `out`, and the lasso's to `out/lasso`."""
    simulated, data = simulate_study(), out / "simulated"
    if not (data / "study.toml").exists():
        check_folder(out)
        with atomic_folder(data) as partial:
            simulated.write(
                partial,
                model={"n_alphas": _N_ALPHAS, "compare": ["lasso", "ridge"]},
                permutations={"maps": _MAP_PERMUTATIONS},
            )
    settings = read_settings(data / "study.toml").model_dump(exclude_unset=True)
    lasso = settings | {"model": settings.get("model", {}) | {"penalty": "lasso", "compare": None}}
    recoveries = {
        name: Recovery(Study(own, data).run(folder, jobs=jobs, overwrite=True), simulated)
        for name, own, folder in [("SOS Lasso", settings, out), ("Lasso per subject", lasso, out / "lasso")]
    }
    with atomic_file(out / "demo.png") as partial:
        _picture(simulated, recoveries).savefig(partial, dpi=110)
    return recoveries


def describe(recoveries: dict[str, Recovery]) -> str:
    """The comparison, as a table."""
    columns = {
        name: {
            "Held-out accuracy": f"{own.accuracy:.3f}",
            "True voxels found": f"{own.found:.0%}",
            "True voxels among the largest weights": f"{own.on_top:.0%}",
            "Clusters of evidence, of 3 true": own.n_clusters,
            "Voxels with a weight, per subject": f"{np.count_nonzero(own.weights) / len(own.weights):.0f}",
        }
        for name, own in recoveries.items()
    }
    return pd.DataFrame(columns).to_string()


def _picture(simulated: SimulatedStudy, recoveries: dict[str, Recovery]) -> Figure:
    rows = {"Truth": np.array(simulated.truth)}
    rows |= {f"{name}\naccuracy {own.accuracy:.3f}": own.weights for name, own in recoveries.items()}
    figure = new_figure(9.5, 6.3)
    axes = figure.subplots(len(rows), _SUBJECTS_SHOWN + 1)
    outside, volume = ~simulated.mask.any(axis=2).T, np.zeros(simulated.mask.shape)
    for row, (label, weights) in zip(axes, rows.items(), strict=True):
        weights = weights / np.abs(weights).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        for ax, own in zip(row[:-1], weights, strict=False):
            volume[simulated.mask] = own
            view = np.ma.array(strongest(volume, 2), mask=outside)
            signed = ax.imshow(view, cmap=_SIGNED, vmin=-1, vmax=1, origin="lower")
        volume[simulated.mask] = np.abs(weights).sum(axis=0)
        total = volume.sum(axis=2).T
        summed = row[-1].imshow(np.ma.array(total / (total.max() or 1), mask=outside), cmap="magma", origin="lower")
        row[0].set_ylabel(label, rotation=0, ha="right", va="center", fontsize=11)
    titles = [*simulated.ids[:_SUBJECTS_SHOWN], f"all {len(simulated.ids)} subjects"]
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title, fontsize=11)
    for ax in axes.ravel():
        ax.set(xticks=[], yticks=[], frame_on=False)
    below: dict[str, Any] = {"location": "bottom", "pad": 0.02}
    label = "weight, seen from above"
    figure.colorbar(signed, ax=axes[:, :-1], label=label, ticks=[-1, 0, 1], shrink=0.4, aspect=24, **below)
    figure.colorbar(summed, ax=axes[:, -1], label="summed sizes", ticks=[0, 1], shrink=0.8, aspect=12, **below)
    return figure
