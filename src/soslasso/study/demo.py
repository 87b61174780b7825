"""The demonstration: SOS Lasso against a lasso per subject, on a simulated study whose truth is known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from soslasso.datasets import SimulatedStudy, simulate_study
from soslasso.formats.atomic import atomic_file, atomic_folder, check_folder
from soslasso.report import new_figure
from soslasso.study.result import StudyResult
from soslasso.study.schema import read_settings
from soslasso.study.workflow import Study

_MAP_PERMUTATIONS = 99
_SUBJECTS_SHOWN = 4
_COLOURS = {
    "": "#ffffff",
    "brain": "#e3e6ec",
    "positive": "#d6301f",
    "negative": "#1f66c1",
    "noise": "#4a4f59",
}


@dataclass(frozen=True)
class Recovery:
    """One method's test accuracy, and its weights on the simulator's voxels."""

    accuracy: float
    weights: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, result: StudyResult, simulated: SimulatedStudy) -> "Recovery":
        (weights,) = result.weights.values()
        volumes = [
            subject.voxels.image(weights[subject.id]) for subject in result.plan.subjects if subject.voxels
        ]
        on_mask = np.array([volume.get_fdata()[simulated.mask] for volume in volumes])
        return cls(result.summary["test_score"], on_mask, np.array(simulated.truth))

    @property
    def found(self) -> float:
        """The share of the informative voxels that have a weight."""
        return float(np.mean(self.weights[self.truth != 0] != 0))

    @property
    def on_target(self) -> float:
        """The share of all the absolute weight that lies on informative voxels."""
        return float(np.abs(self.weights[self.truth != 0]).sum() / (np.abs(self.weights).sum() or 1))


def run_demo(out: Path, jobs: int | None = None) -> dict[str, Recovery]:
    """Write the study to `out/simulated`, SOS Lasso's results to `out`, and the lasso's to `out/lasso`."""
    simulated, data = simulate_study(), out / "simulated"
    if not (data / "study.toml").exists():
        check_folder(out)
        with atomic_folder(data) as partial:
            simulated.write(partial, permutations={"maps": _MAP_PERMUTATIONS})
    settings = read_settings(data / "study.toml").model_dump(exclude_unset=True)
    studies = {
        "SOS Lasso": (settings, out),
        "Lasso per subject": (settings | {"model": {"penalty": "lasso"}}, out / "lasso"),
    }
    recoveries = {
        name: Recovery.of(Study(own, data).run(folder, jobs=jobs, overwrite=True), simulated)
        for name, (own, folder) in studies.items()
    }
    with atomic_file(out / "demo.png") as partial:
        _picture(simulated, recoveries).savefig(partial, dpi=110)
    return recoveries


def describe(recoveries: dict[str, Recovery]) -> str:
    """The comparison, as a table."""
    lines = [f"{'':<18}{'held-out accuracy':>19}{'true voxels found':>19}{'weight on true voxels':>23}"]
    for name, own in recoveries.items():
        lines.append(f"{name:<18}{own.accuracy:>19.3f}{own.found:>19.0%}{own.on_target:>23.0%}")
    return "\n".join(lines)


def _picture(simulated: SimulatedStudy, recoveries: dict[str, Recovery]) -> Figure:
    truth = np.array(simulated.truth)
    rows = {"Truth": truth} | {
        f"{name}\naccuracy {own.accuracy:.2f}\nfound {own.found:.0%}": own.weights
        for name, own in recoveries.items()
    }
    figure = new_figure(9.5, 6.4)
    axes = figure.subplots(len(rows), _SUBJECTS_SHOWN + 1)
    outline, volume = simulated.mask.any(axis=2).T, np.zeros(simulated.mask.shape)
    palette = ListedColormap(list(_COLOURS.values()))
    for row, (label, weights) in zip(axes, rows.items(), strict=True):
        for ax, own, true in zip(row[:-1], weights, truth, strict=False):
            # Ranked so that, looking down through the slices, a true voxel shows over a false one.
            volume[simulated.mask] = np.select([own == 0, true == 0, own > 0], [0, 1, 2], 3)
            colours = np.array([1, 4, 2, 3])[volume.max(axis=2).T.astype(int)] * outline
            ax.imshow(colours, cmap=palette, vmin=0, vmax=4, origin="lower")
        volume[simulated.mask] = (
            np.abs(weights) / np.abs(weights).sum(axis=1, keepdims=True).clip(1e-300)
        ).sum(axis=0)
        row[-1].imshow(np.ma.array(volume.sum(axis=2).T, mask=~outline), cmap="magma", origin="lower")
        row[0].set_ylabel(label, rotation=0, ha="right", va="center", fontsize=11)
    for ax, title in zip(
        axes[0], [*simulated.ids[:_SUBJECTS_SHOWN], f"all {len(truth)} subjects"], strict=True
    ):
        ax.set_title(title, fontsize=11)
    for ax in axes.ravel():
        ax.set(xticks=[], yticks=[], frame_on=False)
    legend = {
        "positive": "true voxel, positive",
        "negative": "true voxel, negative",
        "noise": "false selection",
    }
    handles = [Patch(color=_COLOURS[key], label=label) for key, label in legend.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure
