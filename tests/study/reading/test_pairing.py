from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from soslasso import Study
from soslasso.study.reading.pairing import pair_with_runs
from tests.study.reading.scanner import SHAPE, save, write_table


def paired(images, files, kind="events"):
    images, files = ([Path(name) for name in names.split()] for names in (images, files))
    return [files.index(file) for file in pair_with_runs(images, files, kind)]


@pytest.mark.parametrize(
    ("images", "files", "expected"),
    [
        ("task-a_run-01_bold.nii task-a_run-02_bold.nii", "task-a_run-2_events.tsv task-a_run-1_events.tsv", [1, 0]),
        ("run-1_bold.nii run-3_bold.nii", "run-1_events.tsv run-2_events.tsv run-3_events.tsv", [0, 2]),
        ("ses-a/run1.nii ses-b/run1.nii", "run1_ses-b.tsv run1_ses-a.tsv", [1, 0]),
        ("Run1/bold.nii Run2/bold.nii", "rp_arun_02.txt rp_arun_01.txt", [1, 0]),
        ("swsub-2_acq-b_bold.nii swsub-2_acq-a_bold.nii", "sub-1_acq-a_x sub-2_acq-a_x sub-2_acq-b_x", [2, 1]),
        ("early/a.nii late/a.nii", "events_late.tsv events_early.tsv", [1, 0]),
        ("scan05.nii scan07.nii", "log1.tsv log2.tsv", [0, 1]),
        ("task-a_run-1_bold.nii task-a_run-2_bold.nii", "task-a_events.tsv", [0, 0]),
        ("task-a_run-1_bold.nii task-a_run-2_bold.nii", "task-a_events.tsv task-a_run-1_events.tsv", [1, 0]),
    ],
)
def test_runs_meet_their_files_by_id(images, files, expected):
    assert paired(images, files) == expected


@pytest.mark.parametrize(
    ("images", "files", "message"),
    [
        ("run-1_bold.nii run-3_bold.nii", "run-1_events.tsv run-4_events.tsv", r"no events file .* run-3_bold\.nii"),
        ("sub-1_run-1_bold.nii", "sub-2_run-1_events.tsv", "no events file"),
        ("a.nii b.nii c.nii", "a.tsv b.tsv", "3 runs .* but 2 events files"),
        ("run-1_space-a_bold.nii run-1_space-b_bold.nii", "run-1_events.tsv", "2 runs .* but 1 events"),
        ("run-1_bold.nii run-2_bold.nii", "motion.txt", "2 runs .* but 1 events"),
        ("run-1_echo-1_bold.nii run-1_echo-2_bold.nii", "run-1_events.tsv run-2_events.tsv", "unclear"),
    ],
)
def test_files_that_cannot_be_paired_are_refused(images, files, message):
    with pytest.raises(ValueError, match=message):
        paired(images, files)


def test_a_run_without_an_image_is_noted_and_a_broken_link_refused(scanner):
    for run in range(4):
        scanner.write(run, scanner.trials())
    expected = scanner.subject().y[16:]
    scanner.file(0, "bold.nii").unlink()
    plan = scanner.check()
    np.testing.assert_array_equal(plan.subjects[0].y, expected)
    assert "go with no image: 'sub-01_task-look_run-0_events.tsv'" in str(plan)
    scanner.file(0, "bold.nii").symlink_to("not-fetched")
    with pytest.raises(FileNotFoundError, match=r"run-0_bold\.nii"):
        scanner.check()


NUMBERS = np.random.default_rng(0).permutation(12) + 1


def cohort(folder, columns, names):
    """Write each row's number into a volume of the image that is named for it."""
    save(folder / "mask.nii", np.ones(SHAPE))
    write_table(folder / "rows.tsv", pd.DataFrame(columns).assign(label=["yes", "no"] * 6))
    for name, rows in pd.Series(range(len(names))).groupby(np.array(names)):
        save(folder / "in" / name, np.ones((*SHAPE, 1)) * rows.to_numpy())


def check(folder, images, **settings):
    subject = {"id": "all", "images": f"in/{images}", "mask": "mask.nii", "samples": "rows.tsv"}
    return Study({"target": "label", "blocks": False, "subjects": [subject]} | settings, folder).check()


def rows_read(folder, images, **settings):
    return check(folder, images, **settings).subjects[0].X[:, 0].tolist()


@pytest.mark.parametrize(
    ("column", "value", "name"),
    [
        ("participant_id", "sub-{n:02}", "sub-{n:02}_T1w.nii"),
        ("participant_id", "sub-{n}", "sub-{n:03}/anat.nii"),
        ("participant_id", "{n}", "mwp1sub-{n:02}_ses-2_T1w.nii"),
        ("participant_id", "sub-{n:02}", "gm_{n}.nii"),
        ("participant_id", "S{n:03}", "sub-{n}_T1w.nii"),
        ("participant_id", "sub-{letter}{n}", "{letter}{n}_gm.nii"),
        ("Subject", "{n:03}", "{n}.nii"),
        ("ID", "{n}", "s{n}_con_0001.nii"),
        ("code", "{letter}{n:02}", "swr{letter}{n:02}.nii"),
        ("code", "{letter}{n}", "smwc1{letter}{n}.nii"),
        ("participant_id", "sub-{half}{tail}", "sub-{half}{tail}_gm.nii"),
        ("file", "in/x{n}/con.nii", "x{n}/con.nii"),
        ("trial_number", "{n}", "trial{n}.nii"),
        ("word", "{word}", "beta_{word}.nii"),
        ("MRN", "500{n:02}", "gm_500{n:02}.nii"),
        ("pp", "{n}", "pp{n}.nii"),
        ("src_subject_id", "NDAR_INV{letter}{n}X", "sub-NDARINV{letter}{n}X_T1w.nii"),
        ("path", "/old/place/x{n}.nii.gz", "x{n}.nii"),
    ],
)
def test_images_meet_their_rows_by_id(tmp_path, column, value, name):
    fields = [{"n": n, "letter": "PC"[n % 2], "half": n // 2, "tail": "b" * (n % 2), "word": "ab" * n} for n in NUMBERS]
    columns = {"age": NUMBERS[::-1], column: [value.format(**each) for each in fields], "sex": list("MF" * 6)}
    cohort(tmp_path, columns, [name.format(**each) for each in fields])
    assert rows_read(tmp_path, "*/*.nii" if "/" in name else "*.nii") == list(range(12))


def test_numbers_that_may_or_may_not_be_ids_are_asked_about(tmp_path):
    cohort(tmp_path, {"animal": NUMBERS}, [f"m{n}.nii" for n in NUMBERS])
    with pytest.raises(ValueError, match=r"column 'animal' .* put \{animal\} in the path"):
        check(tmp_path, "*.nii")
    assert rows_read(tmp_path, "m{animal}.nii") == list(range(12))
    cohort(tmp_path, {"animal": NUMBERS, "file": (names := [f"m{n}.nii" for n in range(1, 13)])}, names)
    assert rows_read(tmp_path, "*.nii") == list(range(12))


def test_an_id_may_take_several_columns(tmp_path):
    columns = {"participant_id": [f"sub-{n % 6}" for n in NUMBERS], "session": (NUMBERS - 1) // 6 + 1}
    cohort(
        tmp_path, columns, [f"{person}_ses-{session}.nii" for person, session in zip(*columns.values(), strict=True)]
    )
    assert rows_read(tmp_path, "*.nii") == rows_read(tmp_path, "{participant_id}_ses-{session}.nii") == list(range(12))


def test_an_image_for_each_run_meets_the_rows_of_that_run(tmp_path):
    runs = [10, 10, 2, 2, 1, 1] * 2
    cohort(tmp_path, {"run": runs}, [f"run-{run:02}.nii" for run in runs])
    assert rows_read(tmp_path, "*.nii") == rows_read(tmp_path, "run-{run:02}.*", runs="run") == list(range(12))


def test_people_who_are_not_those_of_the_images_are_refused(tmp_path):
    cohort(tmp_path, {"participant_id": NUMBERS + 50}, [f"sub-{n}.nii" for n in NUMBERS])
    with pytest.raises(ValueError, match=r"'participant_id' .* are not those of images"):
        check(tmp_path, "*.nii")


@pytest.mark.parametrize("column", ["stimulus_id", "id", "number"])
def test_a_column_of_other_numbers_is_no_id(tmp_path, column):
    cohort(tmp_path, {column: NUMBERS}, [f"beta_{n:04}.nii" for n in range(1, 13)])
    assert rows_read(tmp_path, "*.nii") == list(range(12))
    assert "paired in order" in str(check(tmp_path, "*.nii"))


@pytest.mark.parametrize("images", ["*.nii", "{participant_id}.nii"])
def test_a_row_needs_an_image_unless_it_is_left_out(tmp_path, images):
    ids = [f"sub-{n}" for n in NUMBERS]
    cohort(tmp_path, {"participant_id": ids, "good": np.arange(12) != 3}, [f"{name}.nii" for name in ids])
    (tmp_path / f"in/{ids[3]}.nii").rename(stranger := tmp_path / "in/sub-99.nii")
    with pytest.raises(ValueError, match=rf"{ids[3]}\b.* 'include' column"):
        check(tmp_path, images)
    if "*" in images:
        with pytest.raises(ValueError, match=r"sub-99\.nii has no row"):
            check(tmp_path, images, include="good")
        stranger.unlink()
    assert rows_read(tmp_path, images, include="good") == [0, 1, 2, *range(4, 12)]


def test_a_path_with_an_unknown_column_or_one_image_for_two_rows_is_refused(tmp_path):
    cohort(tmp_path, {"name": NUMBERS // 2}, [f"{n}.nii" for n in range(12)])
    with pytest.raises(ValueError, match=r"Subject all: .*rows\.tsv has no column 'nmae'"):
        check(tmp_path, "{nmae}.nii")
    with pytest.raises(ValueError, match=r"2 rows for the path .*, but .*\.nii has 1 volumes"):
        check(tmp_path, "{name}.nii")


@pytest.mark.parametrize(
    ("name", "kind", "write"),
    [
        ("a.func.gii", "GIFTI", nib.GiftiImage().to_filename),
        ("IM0001", "DICOM", lambda file: file.write_bytes(bytes(128) + b"DICM")),
        ("a.npy", "only NIfTI", lambda file: np.save(file, np.ones(3))),
    ],
)
def test_another_format_is_named_and_not_called_damaged(lab, name, kind, write):
    write(lab.folder / name)
    uses = [
        {"subject": {"id": "s1", "matrix": None, "coordinates": None, "images": name, "mask": "mask.nii.gz"}},
        {"subject": {"id": "s1", "matrix": name}},
        {"model": {"sets": {"atlas": name}}},
    ]
    for use in uses[: 3 if name.startswith("a") and kind != "only NIfTI" else 1]:
        with pytest.raises(ValueError, match=r"Subject s1: .* (format|is not named|a brain image)") as refusal:
            lab.check(**use)
        assert kind in str(refusal.value) or use is uses[1]
        assert "damaged" not in str(refusal.value).replace(str(lab.folder), "")
