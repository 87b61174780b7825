import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore

from soslasso.study.reading.confounds import read_confounds
from soslasso.study.schema import parse_settings
from tests.study.reading.scanner import Scanner, write_table

FILES = {"confounds": "*/*/*_confounds*"}
MOTION = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
VALUES = np.random.default_rng(0).normal(size=(90, 10)).round(4)


def read(file, *patterns):
    subject = {"id": "s", "images": "a", "events": "b", "mask": "c", "confounds": "d"}
    glm = {"confounds": patterns or None}
    return read_confounds(file, parse_settings({"target": "a", "glm": glm, "subjects": [subject]}), []).values


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rp_run1.txt", {"fmt": "%16.7e", "delimiter": ""}),
        ("mcf.par", {"fmt": "%g", "delimiter": "  ", "newline": "  \n"}),
        ("dfile.r01.1D", {"fmt": "%8.4f"}),
        ("motion.1D", {"fmt": "%8.4f", "header": "3dvolreg\nroll pitch yaw dS dL dP"}),
        ("motion.tsv", {"fmt": "%g", "delimiter": "\t", "newline": "\r\n"}),
        ("motion.tsv.gz", {"fmt": "%g", "delimiter": "\t"}),
        ("motion.csv", {"fmt": "%g", "delimiter": ","}),
    ],
)
def test_motion_without_a_header(tmp_path, name, options):
    np.savetxt(tmp_path / name, VALUES[:, :6], **options)
    np.testing.assert_allclose(read(tmp_path / name), zscore(VALUES[:, :6]))
    with pytest.raises(ValueError, match="has no column 'trans_x'" if "header" in options else "has no header"):
        read(tmp_path / name, "trans_x")


def test_a_missing_first_value_does_not_make_a_header(tmp_path):
    np.savetxt(tmp_path / "motion.txt", np.where(np.eye(90, 2), np.nan, VALUES[:, :2]))
    assert read(tmp_path / "motion.txt").shape == (90, 2)


@pytest.mark.parametrize(
    "names",
    [
        [*MOTION, "white_matter", "a_comp_cor_00", "csf", "non_steady_state_outlier00"],
        [
            name.replace("_", " ").title()
            for name in [*MOTION, "white_matter", "a_comp_cor_00", "csf", "non_steady_state_outlier00"]
        ],
        ["X", "Y", "Z", "RotX", "RotY", "RotZ", "WhiteMatter", "aCompCor00", "CSF", "NonSteadyStateOutlier00"],
    ],
)
def test_old_and_new_names_are_one(tmp_path, names):
    write_table(file := tmp_path / "confounds.tsv", pd.DataFrame(VALUES, columns=names))
    np.testing.assert_allclose(read(file), zscore(VALUES[:, [0, 1, 2, 3, 4, 5, 9]]))
    for patterns in (["trans_x", "white_matter", "a_comp_cor_*"], ["X", "WhiteMatter", "aCompCor0?"]):
        np.testing.assert_allclose(read(file, *patterns), zscore(VALUES[:, [0, 6, 7, 9]]))


def test_a_table_with_other_names_is_used_whole(tmp_path):
    table = pd.DataFrame(VALUES[:, :6], columns=["X", "Y", "Z", "pitch", "roll", "yaw"])
    write_table(tmp_path / "motion.tsv", table)
    np.testing.assert_allclose(read(tmp_path / "motion.tsv"), zscore(VALUES[:, :6]))


@pytest.mark.parametrize("name", ["test_desc-confounds_regressors", "test-v21_desc-confounds_timeseries"])
def test_published_tables(shared, name):
    table = pd.read_csv(file := shared / f"data/more/bids/confounds/{name}.tsv", sep="\t")
    flags = list(table.filter(like="non_steady"))
    np.testing.assert_allclose(read(file), zscore(table[MOTION + flags]))
    varying = table.loc[:, table.std() > 0]
    np.testing.assert_allclose(read(file, "*"), zscore(varying.fillna(varying.mean())), atol=1e-9)


@pytest.mark.parametrize("glm", [{}, {"confounds": ["rot_?", "motion_outlier*"]}])
def test_flagged_volumes_stay_out_of_the_estimates(tmp_path, glm):
    found = []
    for brightness in (0, 30):
        scanner = Scanner(tmp_path / str(brightness))
        for run in (1, 2, 3):
            flags = np.eye(90)[:, : run % 3]
            scanner.write(run, scanner.trials(first=2), extra=brightness * flags.sum(axis=1, keepdims=True))
            table = pd.DataFrame(VALUES[:, :6], columns=MOTION).join(
                pd.DataFrame(flags).add_prefix("non_steady_state_outlier0")
            )
            write_table(scanner.file(run, "confounds.tsv"), table)
        found.append(scanner.X(FILES, glm))
    np.testing.assert_allclose(*found, atol=1e-3)


def test_a_pattern_may_be_absent_from_some_runs_but_not_from_the_study(scanner):
    scanner.write_runs()
    for run in (1, 2, 3):
        write_table(scanner.file(run, "confounds.tsv"), {"csf": VALUES[:, 0], f"spike_{run}": VALUES[:, 1]})
    plain, plan = scanner.X(FILES, {"confounds": "csf"}), scanner.check(FILES, {"confounds": ["csf", "spike_3*"]})
    np.testing.assert_array_equal((plain != plan.subjects[0].X).any(axis=1), np.arange(48) >= 32)
    assert "Some runs have no confound that matches 'spike_3*'" in str(plan)
    for pattern in ("spoke*", "spike_3", "cfs"):
        with pytest.raises(ValueError, match=r"confounds\.tsv has no column 'sp|cfs"):
            scanner.check(FILES, {"confounds": ["csf", pattern]})


def test_confounds_that_do_not_fit_their_run_are_refused(scanner):
    scanner.write_runs()
    with pytest.raises(ValueError, match=r"run-1_events\.tsv has 16 rows, but .*run-1_bold\.nii has 90 volumes"):
        scanner.check({"confounds": "*/*/*_events.tsv"}, {"confounds": "onset"})
    with pytest.raises(ValueError, match=r"run-1_bold\.nii: drifts and confounds take up 90 of its 90 .* in Hz"):
        scanner.check(glm={"high_pass": 128})
