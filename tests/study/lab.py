"""Small studies on disk."""

import nibabel as nib
import numpy as np
import pandas as pd
import tomli_w

from soslasso import Study

SHAPE, AFFINE = (5, 4, 3), nib.affines.from_matvec(np.diag([4.0, 4, 5]), [-8, 10, 2])
XYZ = nib.affines.apply_affine(AFFINE, np.argwhere(np.ones(SHAPE)))
# Each subject's one informative voxel.
SIGNAL = {"s1": (1, 2, 0), "s2": (1, 3, 1)}
MODEL = {"l1_ratio": [0.3, 0.8], "n_alphas": 4, "alpha_min_ratio": 0.2}
MATRIX = {"matrix": "{subject}.npy", "coordinates": "xyz.npy", "samples": "{subject}.tsv"}
IMAGES = {"images": "{subject}.nii.gz", "mask": "mask.nii.gz", "samples": "{subject}.tsv"}


class Lab:
    """Two subjects with four runs of twelve trials. Change `X` and `samples`, then ask for a study."""

    def __init__(self, folder, effect=3.0, classes=("face", "house")):
        self.folder, self.X, self.samples = folder, {}, {}
        rng = np.random.default_rng(0)
        for name, voxel in SIGNAL.items():
            codes = rng.permuted(np.tile(np.arange(12) % len(classes), (4, 1)), axis=1).ravel()
            self.X[name] = rng.standard_normal((48, len(XYZ))).astype(np.float32)
            self.X[name][:, np.ravel_multi_index(voxel, SHAPE)] += effect * (codes == 1)
            self.X[name][:, 50] += effect * (codes == 2)
            self.samples[name] = pd.DataFrame({"label": np.array(classes)[codes], "run": np.repeat([1, 2, 3, 4], 12)})

    def set_column(self, name, values):
        for samples in self.samples.values():
            samples[name] = values

    def write(self, files=MATRIX, subject=None, **settings):
        """Save the data and a study file. A setting of None is left out."""
        np.save(self.folder / "xyz.npy", XYZ)
        nib.Nifti1Image(np.ones(SHAPE, np.uint8), AFFINE).to_filename(self.folder / "mask.nii.gz")
        for name, X in self.X.items():
            if "images" in files:
                nib.Nifti1Image(X.T.reshape(*SHAPE, -1), AFFINE).to_filename(self.folder / f"{name}.nii.gz")
            else:
                np.save(self.folder / f"{name}.npy", X)
            self.samples[name].to_csv(self.folder / f"{name}.tsv", sep="\t", index=False)
        entry = _given({"id": list(self.X)} | files | (subject or {}))
        study = _given({"target": "label", "runs": "run", "model": MODEL, "subjects": [entry]} | settings)
        (self.folder / "study.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
        return self.folder / "study.toml"

    def study(self, *files, **settings):
        return Study.from_toml(self.write(*files, **settings))

    def check(self, *files, **settings):
        return self.study(*files, **settings).check()

    def run(self, *files, out=None, **settings):
        return self.study(*files, **settings).run(out, jobs=1)


def _given(table):
    return {key: value for key, value in table.items() if value is not None}


def leave_out_pictures(patch):
    patch.setattr("soslasso.study.outputs.write_report", lambda result, folder: (folder / "report.html").write_text(""))


def draws(plan, count, subject=0):
    """One subject's labels in the first permutations."""
    return np.array([plan.work.labels(number)[subject] for number in range(count)])


def results(out):
    """The bytes of every result file."""
    files = (file for file in sorted(out.rglob("*")) if file.is_file() and "checkpoints" not in file.parts)
    return {str(file.relative_to(out)): file.read_bytes() for file in files}
