import shutil

import nibabel as nib
import numpy as np
import pytest

from soslasso.study.reading.bids import volume_times
from soslasso.study.reading.images import Image
from soslasso.study.schema import GlmSection
from tests.study.reading.scanner import SHAPE, save

RUN = "sub-01/func/sub-01_task-look_run-01"
DERIVED = f"derivatives/fmriprep/{RUN}_space-MNI_desc-preproc_bold"


def times(scanner, name=f"{RUN}_bold", header=None, events=f"{RUN}_events.tsv", **glm):
    save(file := scanner.folder / f"{name}.nii.gz", np.zeros((*SHAPE, 3)), header)
    return volume_times(Image(file), scanner.folder / events, GlmSection(**glm)).tolist()


def test_only_a_header_with_a_unit_gives_a_tr(scanner):
    with pytest.raises(ValueError, match=r"no unit of time.* Set tr under \[glm\]"):
        times(scanner)
    assert times(scanner, tr=3) == [0, 3, 6]
    assert times(scanner, header=2) == [0, 2, 4]
    image = nib.load(file := scanner.folder / f"{RUN}_bold.nii.gz")
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4] = 1500
    nib.Nifti1Image(image.get_fdata(), image.affine, image.header).to_filename(file)
    assert volume_times(Image(file), file, GlmSection()).tolist() == [0, 1.5, 3]


def test_lower_and_more_specific_sidecars_override_key_by_key(scanner):
    assert times(scanner, header=9)[1] == 9
    scanner.sidecar("bold.json", RepetitionTime=1, StartTime=0.25)
    assert times(scanner, header=9)[:2] == [0.25, 1.25]
    names = ["task-look_bold", "sub-01/sub-01_bold", "sub-01/func/sub-01_task-look_run-1_bold", f"{RUN}_bold"]
    for tr, name in enumerate(names, start=2):
        scanner.sidecar(f"{name}.json", RepetitionTime=tr)
        assert times(scanner)[:2] == [0.25, tr + 0.25]


def test_other_sidecars_do_not_apply(scanner):
    (scanner.folder / "inner").mkdir()
    scanner.sidecar("inner/dataset_description.json", Name="inner")
    others = [
        "task-rest_bold",
        "task-look_acq-fast_bold",
        "task-look_sbref",
        "run-2_bold",
        "._task-look_bold",
        "old_bold",
    ]
    for name in [*others, "../task-look_bold"]:
        scanner.sidecar(f"inner/{name}.json", RepetitionTime=1)
    assert times(scanner, f"inner/{RUN}_bold", header=2, events=f"inner/{RUN}_events.tsv") == [0, 2, 4]


def test_a_derivative_inherits_its_own_sidecars_and_then_the_raw_ones(scanner):
    times(scanner, DERIVED, header=1)
    for root in (".", "derivatives/fmriprep"):
        scanner.sidecar(f"{root}/dataset_description.json", Name=root)
    scanner.sidecar("task-look_bold.json", RepetitionTime=2)
    assert times(scanner, DERIVED, header=1, events="/elsewhere.tsv") == [0, 2, 4]
    assert times(scanner, "spm/swrsub-01_task-look_run-1_bold", header=1) == [0, 2, 4]
    scanner.sidecar("derivatives/fmriprep/desc-preproc_bold.json", RepetitionTime=3, StartTime=1)
    assert times(scanner, DERIVED, header=1) == [1, 4, 7]


def test_a_link_inherits_from_where_it_stands(scanner):
    times(scanner, "annex/content", header=1)
    (link := scanner.folder / f"{RUN}_bold.nii.gz").parent.mkdir(parents=True)
    link.symlink_to(scanner.folder / "annex/content.nii.gz")
    scanner.sidecar("sub-01/sub-01_bold.json", RepetitionTime=2)
    assert volume_times(Image(link), scanner.folder / "events.tsv", GlmSection())[1] == 2


@pytest.mark.parametrize(
    ("fields", "glm", "expected"),
    [
        ({"SliceTimingCorrected": True, "StartTime": 0.75}, {}, [0.75, 2.75, 4.75]),
        ({"SliceTimingCorrected": True, "StartTime": 0}, {}, [0, 2, 4]),
        ({"SliceTimingCorrected": True}, {}, [1, 3, 5]),
        ({"SliceTimingCorrected": True, "DelayTime": 1}, {}, [0.5, 2.5, 4.5]),
        ({"SliceTimingCorrected": False}, {}, [0, 2, 4]),
        ({"StartTime": 0.75}, {"slice_time_ref": 0}, [0, 2, 4]),
        ({"StartTime": 0.75}, {"tr": 3}, [0.75, 3.75, 6.75]),
        ({}, {"slice_time_ref": 0.5}, [1, 3, 5]),
        ({"VolumeTiming": [0, 5, 12]}, {}, [0, 5, 12]),
    ],
)
def test_when_each_volume_was_taken(scanner, fields, glm, expected):
    scanner.sidecar("task-look_bold.json", **fields)
    assert times(scanner, header=2, **glm) == expected


@pytest.mark.parametrize(
    "text", ['{"RepetitionTime": 2000}', '{"RepetitionTime": "n/a"}', '{"VolumeTiming": [0, 1]}', "[2]", "{", ""]
)
def test_a_faulty_sidecar_is_named(scanner, text):
    (scanner.folder / "task-look_bold.json").write_text(text)
    with pytest.raises(ValueError, match=r"task-look_bold\.json"):
        times(scanner, header=2)


def test_timing_is_reported_and_changes_the_fingerprint(scanner):
    scanner.write_runs()
    before = scanner.check()
    scanner.sidecar("run-2_bold.json", StartTime=1)
    after = scanner.check()
    assert "2 s apart, from 0 s or 2 s apart, from 1 s" in str(after)
    assert after.fingerprint != before.fingerprint


def test_a_published_fmriprep_folder_meets_its_raw_events(shared, scanner):
    derived = scanner.folder / "fmriprep"
    shutil.copytree(
        shared / "data/more/bids/ds000001-fmriprep",
        derived,
        ignore=shutil.ignore_patterns("*.nii.gz"),
        copy_function=shutil.copyfile,
    )
    for folder in [derived, *derived.rglob("*/")]:
        folder.chmod(0o755)
    for sidecar in derived.glob("sub-10/func/*_desc-preproc_bold.json"):
        save(sidecar.with_suffix(".nii"), scanner.rng.normal(size=(*SHAPE, 300)))
    files = {"images": "fmriprep/sub-10/func/*_bold.nii", "events": shared / "data/more/bids/ds001/*/*/*_events.tsv"}
    plan = scanner.check(files, classes=["control_pumps_demean", "pumps_demean"])
    assert "2 s apart, from 0 s" in str(plan)
    assert plan.subjects[0].table_file.endswith("sub-10_task-balloonanalogrisktask_run-01_events.tsv")
