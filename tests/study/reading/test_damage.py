"""A damaged file of any kind is read, or refused by name."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import soslasso as sl
from soslasso.study.reading.atlases import read_region_names, values_on
from soslasso.study.reading.confounds import read_confounds
from soslasso.study.reading.derivatives import generator
from soslasso.study.reading.epochs import read_epochs
from soslasso.study.reading.images import Image, Mask
from soslasso.study.reading.meshes import read_mesh
from soslasso.study.reading.surfaces import Frame, Structure
from soslasso.study.schema import TablesSection, parse_settings
from soslasso.study.similarity import read_similarity
from tests.damage import count_refusals
from tests.study.lab import AFFINE, SHAPE
from tests.study.reading.cortex import FACES, POINTS, N
from tests.study.reading.test_formats import write_afni

# The libraries that parse these files warn of much that they meet in them.
pytestmark = pytest.mark.filterwarnings("ignore")
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
VALUES = np.random.default_rng(0).standard_normal((*SHAPE, 2), np.float32)


@pytest.mark.parametrize("name", ["a+tlrc.HEAD", "a.mgz", "a.mgh", "a.hdr"])
def test_volumes(tmp_path, name):
    def read(file):
        image = Image(file)
        mask = Mask(image, np.zeros((1, 3), int))
        mask.read(image, mask.blank_rows(image.n_volumes), np.arange(image.n_volumes))

    write_afni(tmp_path / "a+tlrc.HEAD", VALUES)
    nib.MGHImage(VALUES, AFFINE).to_filename(tmp_path / "a.mgz")
    nib.MGHImage(VALUES, AFFINE).to_filename(tmp_path / "a.mgh")
    nib.Spm2AnalyzeImage(VALUES, AFFINE).to_filename(tmp_path / "a.hdr")
    assert count_refusals(read, tmp_path / name, 40) > 3


def test_freesurfers_meshes_and_annotations(tmp_path):
    nib.freesurfer.write_geometry(mesh := tmp_path / "lh.white", POINTS, FACES, "")
    assert count_refusals(lambda file: read_mesh(file, "left"), mesh, 40) > 10
    colours = np.array([[1, 2, 3, 0], [4, 5, 6, 0]])
    nib.freesurfer.write_annot(atlas := tmp_path / "lh.a.annot", np.arange(N) % 2, colours, ["front", "back"])
    left = Structure("CORTEX_LEFT", Frame((N,)), np.arange(N))
    assert count_refusals(lambda file: values_on([file], [left], mesh), atlas, 40) > 5


def test_tables_of_regions_similarities_and_confounds(tmp_path):
    (regions := tmp_path / "dseg.tsv").write_text("index\tname\n1\tfront\n2\tback\n3\tside\n")
    assert count_refusals(read_region_names, regions, 40) > 5
    pd.DataFrame(np.eye(3), list("abc"), list("abc")).to_csv(matrix := tmp_path / "matrix.tsv", sep="\t")
    assert count_refusals(lambda file: read_similarity(file, None, TablesSection()), matrix, 40) > 5
    confounds, keys = tmp_path / "sub-1_task-a_desc-confounds_timeseries.tsv", {"target": "a", "bids": {"root": "."}}
    pd.DataFrame(VALUES.reshape(-1, 6).round(2), columns=MOTION).to_csv(confounds, sep="\t", index=False)
    settings = parse_settings(keys | {"glm": {"strategy": ["motion"], "motion": "basic"}})
    assert count_refusals(lambda file: read_confounds(file, settings, []), confounds, 12) > 1


def test_a_derivatives_description_is_passed_over(tmp_path):
    (file := tmp_path / "dataset_description.json").write_text(json.dumps({"GeneratedBy": [{"Name": "fMRIPrep"}]}))
    found = set()
    assert count_refusals(lambda _: found.add(generator(tmp_path)), file, 40) == 0
    assert None in found


def test_epochs(tmp_path):
    mne = pytest.importorskip("mne")
    epochs = mne.EpochsArray(VALUES.reshape(4, 3, -1), mne.create_info(3, 100.0, "eeg"), verbose=0)
    epochs.save(file := tmp_path / "a-epo.fif", verbose=0)
    assert count_refusals(read_epochs, file, 20) > 3


def test_a_saved_study(lab):
    model = lab.run().model
    sl.save(model, file := lab.folder / "model")

    def read(file):
        np.testing.assert_array_equal(sl.load(file).decoders["s1"].weights, model.decoders["s1"].weights)

    assert count_refusals(read, file, 40) > 15
