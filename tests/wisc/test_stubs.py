import json

import pytest
import yaml

from soslasso.wisc import convert_penalty, read_jobs
from soslasso.wisc.locating import subject_id
from soslasso.wisc.penalty import penalties_of
from tests.damage import count_refusals
from tests.wisc.lab import JOB

HYPERBAND = {
    "alpha": {"distribution": "uniform", "args": [0.1, 0.9]},
    "lambda": {"distribution": "uniform", "args": [0.2, 3]},
    "HYPERBAND": {"budget": 25, "aggressiveness": 3, "hyperparameters": ["alpha", "lambda"]},
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="stub.yaml"):
        content = json.dumps(JOB | content) if isinstance(content, dict) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_jobs(tmp_path / name)

    return read


def test_penalty_conversion():
    assert convert_penalty(0.2, 0.2) == pytest.approx((0.24, 1 / 6))
    assert convert_penalty(0.2, 0.2, as_documented=True) == pytest.approx((0.4, 0.5))
    assert convert_penalty(0, 0.3) == (0.3, 1)


def test_keys_take_any_case_a_prefix_or_an_older_name(read):
    older = {"target_label": None, "normalize_data": None, "target": "places", "normalize": "Centred"}
    (job,) = read(older | {"FINALHOLD": 2, "bias": 1, "AdlasOpts": {"tol": 1e-8}}, "params.json")
    assert (job.target_label, job.normalize_data, job.finalholdout, job.bias) == ("places", "center", 2, True)


def test_the_first_entry_of_expand_varies_fastest(read):
    lists = {"finalholdout": [1, 2], "cvholdout": [[2, 3], [1, 3]], "alpha": [0.1, 0.2], "lambda": [1, 2]}
    jobs = read(lists | {"EXPAND": [["finalholdout", "cvholdout"], "alpha"]})
    assert [(job.finalholdout, job.cvholdout, job.alpha) for job in jobs] == [
        (1, [2, 3], [0.1]),
        (2, [1, 3], [0.1]),
        (1, [2, 3], [0.2]),
        (2, [1, 3], [0.2]),
    ]
    assert jobs[3].lambda_ == [1, 2]


def test_an_underscore_steps_through_the_second_level(read):
    jobs = read({"cvholdout": [1, 2], "lambda": [[1, 2], [3, 4]], "EXPAND": [["cvholdout", "lambda"], "lambda_"]})
    assert [(job.cvholdout[0], job.lambda_[0]) for job in jobs] == [(1, 1), (2, 3), (1, 2), (2, 4)]


def test_hyperband_brackets(read):
    jobs = read(HYPERBAND | {"EXPAND": ["alpha", "lambda"]})
    assert [len(penalties_of(job)) for job in jobs] == [9, 5, 3]
    assert all(0.1 <= alpha <= 0.9 for job in jobs for alpha in job.alpha)
    assert jobs == read(HYPERBAND)


def test_three_sizes_are_axes_unless_hyperband_drew_them(read):
    (job,) = read({"diameter": [4, 5, 6]})
    assert [setting.layout.diameter for setting in penalties_of(job)] == [(4, 5, 6)]
    plan = {"budget": 9, "aggressiveness": 3, "hyperparameters": ["diameter"]}
    jobs = read({"HYPERBAND": plan, "diameter": {"distribution": "uniform", "args": [4, 9]}})
    assert [4 < setting.layout.diameter < 9 for setting in penalties_of(jobs[-1])] == [True] * 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_stubs_as_people_save_them(read, encoding, recwarn):
    text = "# Réglages de l'étude\n" + yaml.safe_dump(JOB).replace("0.2", "2e-1")
    assert read(text.replace("\n", "\r\n").encode(encoding)) == read({})
    assert any("not Unicode" in str(warning.message) for warning in recwarn) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"diamter": 3}, "did you mean 'diameter'"),
        ({"lam": 3}, "ambiguous"),
        ({"Alpha": 0.3}, "second time"),
        ({"alpha": 2}, "alpha is 2"),
        ({"lambda": True}, "lambda"),
        ({"cvscheme": None}, "cvscheme is missing"),
        ({"lamSOS": 1}, "not both pairs"),
        ({"regularization": "ridge"}, "lamL2"),
        ({"regularization": "growl", "target_type": None}, "growl needs LambdaSeq"),
        ({"regularization": "growl", "LambdaSeq": "inf"}, "needs lambda1"),
        ({"regularization": "nrsa"}, "regularization is 'nrsa'.*'growl2'"),
        ({"target_type": "similarity"}, "soslasso needs a 'category'"),
        ({"overlap": None}, "or sosgroups"),
        ({"PermutationTest": 1, "PermutationMethod": "simple"}, "does not permute"),
        ({"PermutationTest": 1, "PermutationIndex": "p.mat"}, "RandomSeed"),
        ({"EXPAND": ["alpha"]}, "must be a list"),
        ({"alpha": [0], "EXPAND": [["alpha", "data"]]}, "lengths differ"),
        ({"alpha": [0] * 999, "lambda": [1] * 999, "EXPAND": ["alpha", "lambda"]}, "998,001 jobs"),
        (HYPERBAND | {"HYPERBAND": {"budget": 1e12}}, "needs a budget"),
        ("alpha: 1\nalpha: 2", "given twice"),
        ("alpha: !!python/object/apply:print [1]", "cannot be read"),
        ("alpha: &loop [*loop]", "expands to more than"),
        pytest.param("[" * 700, "cannot be read", id="deep"),
        pytest.param("#" * 2**21, "1 MB limit", id="large"),
        ("", "keys and their values"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(("name", "dump"), [("params.json", json.dumps), ("stub.yaml", yaml.safe_dump)])
def test_damaged_files(tmp_path, name, dump):
    (file := tmp_path / name).write_text(dump(JOB | HYPERBAND | {"EXPAND": [["data"]]}))
    assert count_refusals(read_jobs, file, 80) > 40


@pytest.mark.parametrize(
    ("file", "form", "expected"),
    [
        ("data/s08.mat", "s%d.mat", "8"),
        ("C:\\data\\sub-010.mat", "sub-%03d.mat", "10"),
        ("s100.mat", "s%02d.mat", "100"),
        ("s0302.mat", "s%02d02", "3"),
        ("s5_run2.mat", "s%d_%*s", "5"),
        ("MD106.mat", "%s.mat", "MD106"),
    ],
)
def test_subject_ids(file, form, expected):
    assert subject_id(file, form) == expected
