import json

import numpy as np
import pytest
import scipy.io
from sklearn.exceptions import ConvergenceWarning

from soslasso import wisc
from soslasso.formats import matlab
from soslasso.resampling.problem import Problem
from soslasso.wisc.locating import locate_files, with_paths
from soslasso.wisc.subjects import load_subjects
from tests.damage import count_refusals
from tests.wisc.lab import JOB


def test_results_mat_has_the_old_layout(lab):
    (file,) = wisc.run(lab.job(cvholdout=[1, 2]), lab.folder)
    results = scipy.io.loadmat(file, mat_dtype=True, chars_as_strings=False)["results"]
    fields = (
        "Wz Yz target_label target_type data data_varname metadata metadata_varname subject cvholdout finalholdout "
        "regularization lamSOS lamL1 alpha lambda bias normalize_wrt normalize_data normalize_target nz_rows nzvox "
        "nvox coords nt1 nt2 nd1 nd2 h1 h2 f1 f2 err1 err2 RandomSeed iter "
    )
    assert results.shape == (4, 1) and " ".join(results.dtype.names).startswith(fields)
    first = results[0, 0]
    assert (first["Wz"].shape, first["Yz"].shape, first["nz_rows"].dtype) == ((13, 1), (38, 1), bool)
    assert {first[key].dtype.name for key in ("h1", "nvox", "subject", "cvholdout", "iter")} == {"float64"}
    assert (first["target_label"].shape, first["metadata_varname"].shape) == ((1, 5), (8, 1))
    assert [first[key].item() for key in ("alpha", "lambda", "lamSOS", "lamL1", "lamL2")] == [0.5, 0.2, 0.1, 0.1, 0]
    assert ["".join(first[key].ravel()) for key in ("data", "metadata")] == ["s08.mat", "metadata.mat"]


def test_json_holds_what_mat_does(lab):
    changes = {"cvholdout": [0, 1], "lam": [0.2, 50]}
    np.testing.assert_equal(lab.run(SaveResultsAs="json", **changes), lab.run(**changes))
    assert json.loads((lab.folder / "out1/results.json").read_text())[0]["err1"] == "_NaN_"


def test_results_too_large_for_v7_hold_the_same(lab, monkeypatch):
    changes = {"cvholdout": [0, 1], "lam": [0.2, 50]}
    small = lab.run(**changes)
    monkeypatch.setattr(matlab, "_V5_BYTES", 0)
    np.testing.assert_equal(lab.run(**changes), small)
    assert scipy.io.matlab.matfile_version(lab.folder / "out2/results.mat") == (2, 0)


def test_a_stub_gives_numbered_jobs_that_run_alone(lab):
    stub = lab.job("stub.yaml", finalholdout=[3, 4], lam=[0.1, 0.2], EXPAND=["finalholdout", "lambda"])
    files = wisc.run(stub, lab.folder / "tune", n_jobs=2)
    firsts = [wisc.read_results(file)[0] for file in files]
    assert [file.parent.name for file in files] == ["0", "1", "2", "3"]
    assert [(r["finalholdout"], r["lambda"]) for r in firsts] == [(3, 0.1), (4, 0.1), (3, 0.2), (4, 0.2)]
    (again,) = wisc.run(files[1].with_name("params.json"), lab.folder / "again")
    np.testing.assert_equal(wisc.read_results(again)[0], firsts[1])


def test_params_json_keeps_every_key_its_case_and_its_value(lab, tmp_path_factory):
    extra = {"LambdaSeq": "linear", "SmallFootprint": 1, "AdlasOpts": {"tol": 1e-8}, "COPY": [], "URLS": ["data"]}
    extra |= {"sim_source": "", "FiltersToApplyBeforeEmbedding": ["rows"], "tau": 0, "executable": "bin/WISC_MVPA"}
    extra |= {"filters": "rows", "normalize_data": "ZScored", "bias": 0, "cvholdout": [2, 1], "FinalHold": [4, 3]}
    stub = lab.job("stub.yaml", EXPAND=["finalholdout"], **extra)
    files = wisc.run(stub, tmp_path_factory.mktemp("elsewhere"))
    for file, final in zip(files, [4, 3], strict=True):
        written = json.loads(file.with_name("params.json").read_text())
        assert json.dumps(written) == json.dumps(JOB | extra | {"FinalHold": final})  # 0 is not false, nor 4 4.0
    (again,) = wisc.run(files[1].with_name("params.json"), lab.folder / "again")
    np.testing.assert_equal(wisc.read_results(again), wisc.read_results(files[1]))


def test_params_json_of_hyperband_is_a_job_for_the_toolbox(lab):
    search = {"budget": 25, "aggressiveness": 3, "hyperparameters": ["lambda"]}
    stub = lab.job("stub.yaml", HYPERBAND=search, lam={"distribution": "uniform", "args": [0.2, 3]})
    files = wisc.run(stub, lab.folder / "tune")
    written = [json.loads(file.with_name("params.json").read_text()) for file in files]
    assert [params["BRACKETS"] for params in written] == [
        {"n": [9, 3, 1], "r": [2, 6, 18], "s": 2},
        {"n": [5, 1], "r": [8, 24], "s": 1},
        {"n": [3], "r": [25], "s": 0},
    ]
    assert (written[1]["SearchWithHyperband"], written[1]["HYPERBAND"], len(written[1]["lambda"])) == (True, search, 5)
    assert wisc.read_jobs(files[1].with_name("params.json")) == [wisc.read_jobs(stub)[1]]


def test_a_shorter_sweep_does_not_leave_old_jobs_among_its_own(lab):
    wisc.run(lab.job("stub.yaml", lam=[0.1, 0.2, 0.3], EXPAND=["lambda"]), lab.folder / "tune")
    with pytest.raises(FileExistsError, match=r"2.results\.mat is from another sweep"):
        wisc.run(lab.job("stub.yaml", lam=[0.4, 0.5], EXPAND=["lambda"]), lab.folder / "tune", overwrite=True)


def test_files_are_found_in_shared_or_a_named_folder(lab, tmp_path_factory):
    job, root = lab.job(data=["/cluster/s08.mat"]).read_text(), tmp_path_factory.mktemp("sweep")
    (root / "0").mkdir()
    (params := root / "0/params.json").write_text(job)
    with pytest.raises(FileNotFoundError, match=r"2 of its 2 files.*--data"):
        wisc.run(params, root / "a")
    assert wisc.run(params, root / "a", data=lab.folder)[0].exists()
    params.write_text(job.replace("/cluster/", ""))
    lab.folder.rename(root / "shared")
    assert wisc.run(params, root / "b")[0].exists()


def test_earlier_results_are_kept(lab):
    (earlier := lab.folder / "results.mat").write_text("from MATLAB")
    with pytest.raises(FileExistsError, match="--overwrite"):
        wisc.run(lab.job(), lab.folder)
    assert earlier.read_text() == "from MATLAB"
    assert len(wisc.read_results(wisc.run(lab.job(), lab.folder, overwrite=True)[0])) == 2


def test_falling_short_is_recorded_and_warned_about(lab, monkeypatch):
    path = Problem.path
    monkeypatch.setattr(Problem, "path", lambda *given, **options: path(*given, **options, max_iter=1))
    with pytest.warns(ConvergenceWarning, match="fell short"):
        assert not lab.run(lam=1e-3)[0]["converged"]


def spoil(attribute, place, value):
    return lambda lab: getattr(lab, attribute)[2].__setitem__(place, value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"filters": ["rowz"]}, "subject 8.*no label 'rowz'; it has 'rows'"),
        ({"filters": [["rows", "columns"]]}, "mix"),
        ({"target_label": "shape"}, "type 'similarity'"),
        ({"orientation": "mni"}, "no orientation 'mni'"),
        ({"cvscheme": 3}, "cvind has 2 columns"),
        ({"cvholdout": 9}, "no subject has that fold"),
        ({"data_var": "Y"}, "no variable 'Y'"),
        ({"subject_id_fmt": "sub%d"}, "finds no subject id"),
        ({"subject_id_fmt": "%s"}, "no subject s08"),
        ({"data": ["s08.mat"] * 2}, "both subject 8"),
        ({"overlap": 4}, "overlap < diameter"),
        ({"PermutationTest": 1, "PermutationIndex": "permutations.mat", "RandomSeed": 26}, "there are 25"),
        ({"SearchWithHyperband": 1, "alpha": [0, 1], "lam": [1, 2, 3]}, "lengths differ"),
        ({"lam": list(range(400)), "diameter": list(range(400))}, "160,000 models"),
        (spoil("X", (5, 7), np.nan), r"s02.mat has NaN or infinity in row 6, column 8"),
        (spoil("y", slice(None), False), "subject 2.*one class"),
        (spoil("y", slice(10, None), False), "Fold 1 leaves no training rows of subject 2"),
        (lambda lab: lab.X.update({2: lab.X[2][:30]}), "subject 2.*the data have 30 rows"),
    ],
)
def test_refusals_name_the_place_and_write_nothing(lab, change, message):
    with pytest.raises(ValueError, match=message):
        lab.run(**((change(lab) or {}) if callable(change) else change))
    assert not (lab.folder / "out1").exists()


def test_filtered_out_values_may_be_nan(lab):
    before = lab.run()
    lab.X[2][3] = lab.X[2][:, 1] = lab.xyz[2][1] = np.nan
    np.testing.assert_equal(lab.run(), before)


def test_damaged_metadata(lab):
    jobs = wisc.read_jobs(lab.job())
    job = with_paths(jobs[0], locate_files(jobs, lab.job(), None))
    assert count_refusals(lambda _: load_subjects(job), lab.folder / "metadata.mat") > 10


def test_damaged_results(lab):
    lab.run(SaveResultsAs="json")
    assert count_refusals(wisc.describe, lab.folder / "out1/results.json", 60) > 10


def test_older_results_cannot_claim_endless_voxels(tmp_path):
    (file := tmp_path / "results.json").write_text(json.dumps([{"Wz": 1, "Wix": 1, "nvox": 10**8}] * 100))
    with pytest.raises(ValueError, match="the limit is"):
        wisc.read_results(file)


def test_the_example_job(shared, tmp_path):
    records = wisc.read_results(wisc.run(shared / "wisc/example/params.json", tmp_path, n_jobs=1)[0])
    assert [record["nvox"] for record in records] == [1504, 979, 1849] * 10
    assert all(record["converged"] for record in records)
    accuracy = 1 - np.reshape([record["err1"] for record in records], (10, 3)).mean(axis=0)
    np.testing.assert_allclose(accuracy, [0.97, 0.92, 0.94], atol=0.006)


def test_results_of_version_1_keep_their_order_and_newer_ones_are_refused(tmp_path):
    stored = [{"Wz": [[1], [0]], "cvholdout": 1, "RandomSeed": seed, "format_version": 1} for seed in (3, 2)]
    (file := tmp_path / "results.json").write_text(json.dumps(stored))
    assert [(r["RandomSeed"], r["format_version"]) for r in wisc.read_results(file)] == [(3, 1), (2, 1)]
    file.write_text(json.dumps([stored[0] | {"format_version": 3}]))
    with pytest.raises(ValueError, match="newer version"):
        wisc.read_results(file)


def test_describe_says_which_rows_are_dropped(lab):
    lab.folds[:3] = 0
    assert "without the rows whose cvind is 0" in wisc.describe(lab.job())
    lines = wisc.describe(lab.folder / "metadata.mat").splitlines()
    assert lines[-2:] == [f"  subject {s}, cvscheme 2: finalholdout 0 drops 3 rows with cvind 0" for s in (2, 8)]


def test_legacy_results(shared):
    records = wisc.read_results(shared / "wisc/real/results_lasso_legacy.json")
    first = records[0]
    assert (len(records), first["target_label"], first["nzvox"], len(first["Wz"])) == (20, "faces", 11, 500)
    assert (first["Wz"][206], first["err1"]) == (0.01332422008, pytest.approx(0.3))
