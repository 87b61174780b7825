"""A multi-subject fMRI study in which the truth is known."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_VOXEL_MM = 4.0
# The regions' centres, as fractions of the brain's half-widths, and their radius.
_REGIONS = np.array([[-0.45, -0.4, 0.0], [0.45, -0.4, 0.0], [0.0, 0.55, 0.0]])
_REGION_MM = 9.0
_CLASSES = np.array(["face", "place"])


@dataclass(frozen=True, repr=False)
class SimulatedStudy:
    """Simulated subjects on one grid. `X`, `y`, `runs`, `coordinates` and `truth` have an entry for each.

    Attributes
    ----------
    ids : list of str
    X : list of ndarray
        Trials by the voxels of `mask`.
    y : list of ndarray
        "face" or "place".
    runs : list of ndarray
        Numbered from 1.
    coordinates : list of ndarray
        Voxels by 3, in mm.
    truth : list of ndarray
        How much more each voxel responds to places than to faces. Most are 0.
    mask : ndarray
    affine : ndarray
    """

    ids: list[str]
    X: list[np.ndarray]
    y: list[np.ndarray]
    runs: list[np.ndarray]
    coordinates: list[np.ndarray]
    truth: list[np.ndarray]
    mask: np.ndarray
    affine: np.ndarray

    def write(self, folder: str | os.PathLike[str], **settings: Any) -> Path:
        """Write NIfTI images, samples tables and a study.toml with further `settings`; return its path."""
        import nibabel as nib
        import tomli_w

        from soslasso.formats.tsv import write_table

        def save(values: np.ndarray, file: Path) -> None:
            volumes = np.zeros(self.mask.shape + values.shape[1:], values.dtype)
            volumes[self.mask] = values
            nib.Nifti1Image(volumes, self.affine).to_filename(file)

        folder = Path(folder)
        if (folder / "study.toml").exists():
            raise FileExistsError(f"{folder} already holds a study.")
        for name, X, y, runs, truth in zip(self.ids, self.X, self.y, self.runs, self.truth, strict=True):
            (folder / name).mkdir(parents=True)
            save(X.T, folder / name / "betas.nii.gz")
            save(truth.astype(np.float32), folder / name / "truth.nii.gz")
            save(np.ones(len(truth), np.uint8), folder / name / "mask.nii.gz")
            write_table(folder / name / "samples.tsv", {"label": y, "run": runs})
        files = {"images": "betas.nii.gz", "mask": "mask.nii.gz", "samples": "samples.tsv"}
        subjects = [{"id": self.ids} | {key: f"{{subject}}/{file}" for key, file in files.items()}]
        study = {"target": "label", "runs": "run", **settings, "subjects": subjects}
        (folder / "study.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
        return folder / "study.toml"


def simulate_study(
    n_subjects: int = 10,
    *,
    n_runs: int = 5,
    trials_per_run: int = 16,
    shape: tuple[int, int, int] = (24, 28, 6),
    n_informative: int = 8,
    effect: float = 0.6,
    random_state: int | np.random.Generator | None = 0,
) -> SimulatedStudy:
    """Simulate subjects whose signal lies in the same three regions, but in other voxels with other signs.

    Averaging such subjects cancels the signal, and each alone has too few trials to find it.

    Parameters
    ----------
    n_subjects, n_runs, trials_per_run : int
        Each run has as many faces as places, in random order.
    shape : tuple of int
        The grid, of 4 mm voxels. The brain is the ellipsoid that fills it.
    n_informative : int
        Informative voxels in each region of each subject.
    effect : float
        The difference between the classes at such a voxel, in standard deviations of the noise, which is
        independent between trials and mildly smooth in space.
    random_state : int or Generator, optional
    """
    from scipy.ndimage import gaussian_filter

    if min(n_subjects, n_runs, trials_per_run - 1, *shape) < 1:
        raise ValueError("A study needs at least one subject, one run, two trials in a run and one voxel.")
    rng, half_widths = np.random.default_rng(random_state), np.array(shape) * _VOXEL_MM / 2
    affine = np.diag([_VOXEL_MM] * 3 + [1.0])
    affine[:3, 3] = _VOXEL_MM / 2 - half_widths
    places = np.moveaxis(np.indices(shape), 0, -1) * _VOXEL_MM + affine[:3, 3]
    mask = np.linalg.norm(places / half_widths, axis=-1) <= 1
    xyz = places[mask]
    regions = [np.flatnonzero(np.linalg.norm(xyz - at, axis=1) <= _REGION_MM) for at in _REGIONS * half_widths]
    if not 0 <= n_informative <= (room := min(map(len, regions))):
        raise ValueError(f"n_informative must be from 0 to {room}, the size of the smallest region.")
    X, y, truths = [], [], []
    for _ in range(n_subjects):
        truth = np.zeros(len(xyz))
        for region in regions:
            truth[rng.choice(region, n_informative, replace=False)] = effect * rng.choice([-1, 1], n_informative)
        labels = rng.permuted(np.tile(np.arange(trials_per_run) % 2, (n_runs, 1)), axis=1).ravel()
        noise = gaussian_filter(rng.standard_normal((len(labels), *shape)), 0.45, axes=(1, 2, 3))[:, mask]
        X.append((noise / noise.std() + np.outer(labels - 0.5, truth)).astype(np.float32, order="C"))
        y.append(_CLASSES[labels])
        truths.append(truth)
    ids = [f"s{number:02}" for number in range(1, n_subjects + 1)]
    runs = np.repeat(np.arange(1, n_runs + 1), trials_per_run)
    return SimulatedStudy(ids, X, y, [runs] * n_subjects, [xyz] * n_subjects, truths, mask, affine)
