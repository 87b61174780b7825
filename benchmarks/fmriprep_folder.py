"""A simulated fMRIPrep folder, with the names, sidecars and events of OpenfMRI's ds001 (Schonberg and others, 2012).

Its four subjects take turns to lend theirs. In each fusiform gyrus, and in CIFTI the left amygdala too, every subject
has its own pattern that tells pumps from control pumps. The rest is smooth, autocorrelated noise, drift and motion.
"""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from nilearn import datasets, image
from nilearn.glm.first_level import compute_regressor
from scipy import ndimage, signal

from benchmarks.study_files import write_gifti

CLASSES = ["control_pumps_demean", "pumps_demean"]
SPACES = {"volume": "MNI152NLin2009cAsym:res-2", "fsaverage5": "fsaverage5", "cifti": "fsLR:den-91k"}
FUSIFORM = np.array([[-40, -52, -18], [40, -52, -18]])
N_VOLUMES, TR, N_VOXELS, RADIUS = 310, 2.0, 50_000, 8
# The scan's own voxels, over the template's field of view.
SHAPE, AFFINE = (63, 74, 49), from_matvec(np.diag([3.125, 3.125, 4]), [-96, -132, -78])
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]


def copy_names(data: Path, root: Path, n_subjects: int) -> Path:
    """The raw and the preprocessed folders, whose images are empty files. Return the second."""
    raw, prepared, derivatives = data / "bids/ds001", data / "bids/ds000001-fmriprep", root / "derivatives/fmriprep"
    lenders = sorted(folder.name for folder in raw.glob("sub-*"))
    for source, target in ((raw, root), (prepared, derivatives)):
        target.mkdir(parents=True, exist_ok=True)
        for file in source.glob("*.json"):
            shutil.copyfile(file, target / file.name)
        for number in range(n_subjects):
            lender, name = lenders[number % len(lenders)], f"sub-{number + 1:02}"
            (target / name / "func").mkdir(parents=True, exist_ok=True)
            for file in source.glob(f"{lender}/func/*"):
                shutil.copyfile(file, target / name / "func" / file.name.replace(lender, name))
    return derivatives


class Volumes:
    """A head of voxels. `truth` has the places that carry the signal, by the name of their region."""

    def __init__(self, data: Path) -> None:
        brain = image.resample_img(datasets.load_mni152_brain_mask(), AFFINE, SHAPE, "nearest").get_fdata()
        closeness = ndimage.gaussian_filter(brain, 1)
        self.mask = closeness >= np.sort(closeness, axis=None)[-N_VOXELS]
        self.head = ndimage.binary_dilation(self.mask, iterations=4)
        self.xyz = apply_affine(AFFINE, np.argwhere(self.head))
        self.truth = _around(self.xyz, FUSIFORM)
        template = image.resample_img(datasets.load_mni152_template(), AFFINE, SHAPE, "linear").get_fdata()
        self.baseline = (300 + 700 * template)[self.head]

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        white = rng.standard_normal((N_VOLUMES, *SHAPE), np.float32)
        smooth = ndimage.gaussian_filter(white, (0, 0.6, 0.6, 0.5), truncate=2)[:, self.head]
        return smooth / smooth.std()

    def write(self, stem: str, series: np.ndarray) -> None:
        volumes = np.zeros((*SHAPE, N_VOLUMES), np.float32, order="F")
        volumes[self.head] = series.T
        for ending, values in (("preproc_bold", volumes), ("brain_mask", self.mask.astype(np.uint8))):
            nifti = nib.Nifti1Image(values, AFFINE)
            nifti.set_sform(AFFINE, "mni")
            nifti.to_filename(f"{stem}_space-MNI152NLin2009cAsym_res-2_desc-{ending}.nii.gz")


class Fsaverage5:
    baseline = 1000

    def __init__(self, data: Path) -> None:
        files = datasets.fetch_surf_fsaverage("fsaverage5")
        sides = [
            [nib.load(files[f"{kind}_{side}"]).darrays[0].data for kind in ("white", "pial")]
            for side in ("left", "right")
        ]
        self.xyz = np.vstack(np.mean(sides, axis=1))
        self.truth = _around(self.xyz, FUSIFORM)

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((N_VOLUMES, len(self.xyz)), np.float32)

    def write(self, stem: str, series: np.ndarray) -> None:
        for side, own in zip("LR", np.hsplit(series, 2), strict=True):
            write_gifti(Path(f"{stem}_space-fsaverage5_hemi-{side}_bold.func.gii"), own)


class Grayordinates(Fsaverage5):
    """The standard 91,282, on one person's pial surfaces."""

    def __init__(self, data: Path) -> None:
        self.models = models = nib.load(data / "surface/ones.dscalar.nii").header.get_axis(1)
        self.meshes = {side: data / f"surface/s02.{side[0].upper()}.pial.32k.surf.gii" for side in ("left", "right")}
        self.xyz = apply_affine(models.affine, models.voxel)
        for side, file in self.meshes.items():
            own = models.name == f"CIFTI_STRUCTURE_CORTEX_{side.upper()}"
            self.xyz[own] = nib.load(file).darrays[0].data[models.vertex[own]]
        self.truth = _around(np.where(models.surface_mask[:, None], self.xyz, np.inf), FUSIFORM)
        self.truth["left amygdala"] = np.flatnonzero(models.name == "CIFTI_STRUCTURE_AMYGDALA_LEFT")

    def write(self, stem: str, series: np.ndarray) -> None:
        cifti = nib.Cifti2Image(series, (nib.cifti2.SeriesAxis(0, TR, N_VOLUMES), self.models))
        cifti.to_filename(f"{stem}_space-fsLR_den-91k_bold.dtseries.nii")


BRAINS = {"volume": Volumes, "fsaverage5": Fsaverage5, "cifti": Grayordinates}


def _around(xyz: np.ndarray, centres: np.ndarray) -> dict[str, np.ndarray]:
    nearest = [xyz[np.linalg.norm(xyz - centre, axis=1).argmin()] for centre in centres]
    places = [np.flatnonzero(np.linalg.norm(xyz - centre, axis=1) <= RADIUS) for centre in nearest]
    return dict(zip(("left fusiform", "right fusiform"), places, strict=True))


def simulate(root: Path, derivatives: Path, brain: Volumes | Fsaverage5) -> None:
    """Fill in the runs of one space, and their confounds."""
    informative, times = np.concatenate(list(brain.truth.values())), TR * np.arange(N_VOLUMES)
    for number, folder in enumerate(sorted(root.glob("sub-*"))):
        pattern = np.random.default_rng(number).standard_normal(len(informative))
        for run, file in enumerate(sorted(folder.glob("func/*_events.tsv")), start=1):
            rng = np.random.default_rng([number, run])
            stem = f"{derivatives / folder.name}/func/{folder.name}_task-balloonanalogrisktask_run-{run}"
            motion = rng.normal(0, 0.02, (N_VOLUMES, len(MOTION))).cumsum(axis=0)
            pd.DataFrame(motion, columns=MOTION).to_csv(f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False)
            events = pd.read_csv(file, sep="\t").assign(height=1.0)
            control, pumps = (
                compute_regressor(
                    events.loc[events.trial_type == name, ["onset", "duration", "height"]].to_numpy().T, "spm", times
                )[0]
                for name in CLASSES
            )
            series = signal.lfilter(np.float32([0.95]), np.float32([1, -0.3]), brain.noise(rng), axis=0)
            nuisance = np.column_stack([motion, times / times[-1], control + pumps]).astype(np.float32)
            series += nuisance @ rng.standard_normal((nuisance.shape[1], len(brain.xyz)), np.float32)
            series[:, informative] += 2 * (pumps - control) * pattern
            brain.write(stem, (brain.baseline + 10 * series).astype(np.float32))
