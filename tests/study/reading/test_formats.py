import gzip

import nibabel as nib
import numpy as np
import pytest
from nibabel.testing import data_path

from soslasso.study.reading.images import MNI, TALAIRACH, Image
from tests.study.lab import AFFINE, IMAGES, SHAPE, XYZ


def write_afni(file, volumes):
    """Scaled 16-bit sub-bricks and their attributes, as AFNI's README.attributes lays them out."""
    count, scales = volumes.shape[3], np.abs(volumes).max(axis=(0, 1, 2)) / 32000
    attributes = {
        "DATASET_RANK": ("integer", [3, count]),
        "DATASET_DIMENSIONS": ("integer", SHAPE),
        "BRICK_TYPES": ("integer", [1] * count),
        "TAXIS_NUMS": ("integer", [count, 0, 77001]),
        "TAXIS_FLOATS": ("float", [0, 1500, 0]),
        "BRICK_FLOAT_FACS": ("float", scales),
        "DELTA": ("float", [-4, -4, 5]),
        "IJK_TO_DICOM_REAL": ("float", (AFFINE[:3] * [[-1], [-1], [1]]).ravel()),
    }
    blocks = [(kind, name, len(own), " ".join(map(str, own))) for name, (kind, own) in attributes.items()]
    blocks += [("string", "BYTEORDER_STRING", 10, "'LSB_FIRST~"), ("string", "TEMPLATE_SPACE", 4, "'MNI~")]
    file.write_text("".join("\ntype = {}-attribute\nname = {}\ncount = {}\n{}\n".format(*block) for block in blocks))
    file.with_suffix(".BRIK.gz").write_bytes(gzip.compress(np.rint(volumes / scales).astype("<i2").tobytes("F")))


@pytest.mark.parametrize("ending", ["+tlrc.HEAD", "+tlrc.BRIK.gz", ".mgz", ".img"])
def test_other_volume_formats_give_the_same_rows_and_places(lab, ending):
    study = lab.study(IMAGES, subject={"images": "{subject}" + ending})
    for name, X in lab.X.items():
        volumes = X.T.reshape(*SHAPE, -1)
        write_afni(lab.folder / f"{name}+tlrc.HEAD", volumes)
        nib.MGHImage(volumes, AFFINE).to_filename(lab.folder / f"{name}.mgz")
        nib.Spm2AnalyzeImage(volumes, AFFINE).to_filename(lab.folder / f"{name}.img")
    plan = study.check()
    np.testing.assert_allclose(plan.subjects[1].X, lab.X["s2"], atol=1e-3)
    np.testing.assert_array_equal(plan.subjects[1].xyz, XYZ)
    assert "guesses" not in str(plan)
    afni = Image(lab.folder / "s1+tlrc.HEAD")
    assert (afni.seconds_apart, afni.space) == (1.5, MNI)


def test_analyze_without_an_orientation_is_noted(lab):
    study = lab.study(IMAGES, subject={"images": "{subject}.hdr", "mask": None})
    for name, X in lab.X.items():
        nib.AnalyzeImage(X.T.reshape(*SHAPE, -1), AFFINE).to_filename(lab.folder / f"{name}.img")
    assert "no orientation in Analyze's format" in str(study.check())


@pytest.mark.parametrize(
    ("name", "seconds"), [("example4d+orig.HEAD", 3), ("scaled+tlrc.HEAD", None), ("test.mgz", 0.002)]
)
def test_files_that_afni_and_freesurfer_wrote(name, seconds):
    image, expected = Image(data_path / name), nib.load(data_path / name).get_fdata()
    np.testing.assert_allclose(np.concatenate([*image.chunks(1)], axis=3), expected)
    assert image.seconds_apart == seconds and (image.space == TALAIRACH) == ("tlrc" in name)


def test_without_a_mask_the_voxels_that_hold_data_are_used(lab):
    lab.X["s1"][:, :7], lab.X["s1"][:, 7:9], lab.X["s1"][1:, 9] = 0, np.nan, 0
    subject = lab.check(IMAGES, subject={"mask": None}).subjects[0]
    np.testing.assert_array_equal(subject.X, lab.X["s1"][:, 9:])
    np.testing.assert_array_equal(subject.xyz, XYZ[9:])
