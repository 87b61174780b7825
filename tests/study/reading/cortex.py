"""A small brain: two folded sheets, and two thalami that touch."""

import nibabel as nib
import numpy as np
from nibabel.cifti2 import BrainModelAxis

from benchmarks.study_files import folded_sheet, mesh_study
from soslasso import Study
from soslasso.study.schema import parse_settings

POINTS, FACES = folded_sheet()
N = len(POINTS)
XYZ = np.vstack([POINTS, POINTS * [-1, 1, 1]])
SAMPLES = {"label": ["face", "house"] * 6, "run": np.repeat([1, 2, 3], 4)}
MESH = {"left": "left.surf.gii", "right": "right.surf.gii"}
AFFINE = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [7, -20, 0])
LEFT_HALF = np.broadcast_to(np.arange(8)[:, None, None] >= 4, (8, 3, 3))
# Without the first ten vertices, as a medial wall; and not in the order in which features are kept.
MODELS = (
    BrainModelAxis.from_surface(np.arange(10, N), N, "CortexRight")
    + BrainModelAxis.from_surface(np.arange(10, N), N, "CortexLeft")
    + BrainModelAxis.from_mask(LEFT_HALF, "ThalamusLeft", AFFINE)
    + BrainModelAxis.from_mask(~LEFT_HALF, "ThalamusRight", AFFINE)
)
MODEL_XYZ = np.vstack([XYZ[N + 10 :], XYZ[10:N], nib.affines.apply_affine(AFFINE, MODELS.voxel[MODELS.volume_mask])])


def write_cifti(file, rows, models=MODELS, axis=None):
    axis = axis or nib.cifti2.ScalarAxis(list(map(str, range(len(rows)))))
    nib.Cifti2Image(np.float32(rows), (axis, models)).to_filename(file)


class Cortex:
    """Subjects a and b, each as GIFTI (`X`) and as CIFTI (`grey`)."""

    def __init__(self, folder):
        self.folder, rng = folder, np.random.default_rng(0)
        self.X = {name: rng.standard_normal((12, 2 * N), np.float32) for name in "ab"}
        self.grey = {name: rng.standard_normal((12, len(MODELS)), np.float32) for name in "ab"}
        mesh_study(folder, (POINTS, FACES), {name: (X, SAMPLES) for name, X in self.X.items()})
        for name, rows in self.grey.items():
            write_cifti(folder / f"{name}.dscalar.nii", rows)

    def study(self, cifti=False, files=None, **settings):
        sides = {side: f"{{subject}}_{side}.func.gii" for side in MESH}
        subject = {"id": ["a", "b"], "samples": "{subject}.tsv"} | (
            {"images": "{subject}.dscalar.nii"} if cifti else sides
        )
        table = {"target": "label", "runs": "run", "blocks": False, "mesh": MESH, "subjects": [subject | (files or {})]}
        return Study(parse_settings(table | settings), self.folder)

    def check(self, *arguments, **settings):
        return self.study(*arguments, **settings).check()
