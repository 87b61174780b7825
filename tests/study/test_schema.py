import re

import pytest

from soslasso import Study
from soslasso.cli.init import init
from soslasso.study.schema import ModelSection, parse_settings, read_settings
from tests.study.lab import IMAGES, MATRIX

SMALLEST = {"target": "label", "subjects": [{"id": "s1", **MATRIX}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"postive": "a"}, "unknown key 'postive'; did you mean 'positive'"),
        ({"model": {"n_alpha": 3}}, "model: unknown key 'n_alpha'; did you mean 'n_alphas'"),
        ({"model": {"folds": "fold"}}, "belongs at the top"),
        ({"model": {"l1_ratio": [0.5, 2]}}, "model.l1_ratio.2"),
        ({"model": {"alphas": [float("nan")]}}, "finite"),
        ({"model": {"penalty": "SOSLASSO"}}, "'sos', 'lasso'"),
        ({"model": {"sets": {"atlas": "a.nii", "diameter": 9}}}, "only one of them"),
        ({"model": {"sets": {"diameter": [9, 12, 18], "overlap": [3, 4]}}}, "one for each diameter"),
        ({"permutations": {"maps": 10**12}}, "permutations.maps"),
        ({"subjects": [{"id": "../s1", **MATRIX}]}, "subjects.1.id"),
        ({"subjects": [{"id": ["s1", "S1"], **MATRIX}]}, "listed twice"),
        ({"subjects": [{"id": "s1", **MATRIX, **IMAGES}]}, "either 'images' or 'matrix'"),
        ({"subjects": [{"id": "s7", "matrx": "a.npy"}]}, "Subject s7: unknown key 'matrx'"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place(change, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse_settings(SMALLEST | change)


RAW = {"id": "s1", "images": "*_bold.nii", "events": "*_events.tsv", "mask": "mask.nii"}


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("confounds", {"glm": {"confounds": ["rt"]}}),
        ("tr", {"glm": {"tr": 2}, "subjects": [{"id": "s1", **IMAGES}]}),
        ("hrf", {"glm": {"hrf": "glover"}}),
        ("estimates", {"glm": {"estimates": "block"}}),
        ("confounds", {"glm": {"confounds": "csf"}, "subjects": [RAW | {"confounds": "*.txt"}, RAW | {"id": "s2"}]}),
        ("blocks", {"glm": {"estimates": "condition"}, "blocks": "block", "subjects": [RAW]}),
        ("l1_ratio", {"model": {"penalty": "lasso", "l1_ratio": 0.5}}),
        ("l1_ratio", {"model": {"penalty": "ridge", "l1_ratio": 0.5}}),
        ("sets", {"model": {"penalty": "elastic-net", "sets": {"diameter": 9}}}),
        ("n_alphas", {"model": {"alphas": [0.1], "n_alphas": 5}}),
        ("alpha_min_ratio", {"model": {"alphas": [0.1], "alpha_min_ratio": 0.5}}),
        ("file", {"permutations": {"file": "orders.mat"}}),
        ("seed", {"permutations": {"file": "orders.mat", "maps": 20, "seed": 1}}),
        ("variable", {"permutations": {"maps": 20, "variable": "P"}}),
        ("permutation_id", {"subjects": [{"id": "s1", "permutation_id": 3, **MATRIX}]}),
        ("spread", {"model": {"spread": 2}}),
        ("stability_pairs", {"maps": {"stability_pairs": 10}}),
        ("fwhm", {"maps": {"fwhm": 6}, "subjects": [{"id": "s1", "matrix": "X.npy", "samples": "a.tsv"}]}),
        ("matrix_variable", {"subjects": [{"id": "s1", "matrix_variable": "X", **IMAGES}]}),
        ("coordinates_variable", {"subjects": [{"id": "s1", "coordinates_variable": "xyz", **IMAGES}]}),
        ("sheet", {"tables": {"sheet": "trials"}}),
        ("delimiter", {"tables": {"delimiter": ";"}, "subjects": [{"id": "s1", **MATRIX, "samples": "a.xlsx"}]}),
        ("decimal", {"matrices": {"decimal": ","}}),
        ("keep_case", {"matrices": {"keep_case": True}, "model": {"sets": {"atlas": "regions.csv"}}}),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(key, change):
    with pytest.raises(ValueError, match=f"'{key}' cannot apply"):
        parse_settings(SMALLEST | change)


def test_a_setting_applies_if_any_subject_uses_it():
    subjects = [RAW, {"id": "s2", **MATRIX, "coordinates": "xyz.csv"}]
    settings = parse_settings(SMALLEST | {"subjects": subjects, "glm": {"tr": 2}, "matrices": {"decimal": ","}})
    assert (settings.glm.tr, settings.matrices.decimal) == (2, ",")


def test_a_file_from_windows_is_read_and_a_broken_one_named(tmp_path):
    file = tmp_path / "study.toml"
    init(file)
    expected = read_settings(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_settings(file) == expected
    file.write_text('target = "label\n')
    with pytest.raises(ValueError, match=r"study\.toml is not valid TOML.*line 1"):
        Study.from_toml(file)


@pytest.mark.parametrize("kind", ["images", "events", "matrix"])
def test_the_starter_shows_valid_settings_and_the_true_defaults(tmp_path, kind):
    file = tmp_path / "study.toml"
    init(file, kind, 'odd "name"', ["a", "b"])
    plain = read_settings(file)
    assert (plain.target, plain.subjects[0].id) == ('odd "name"', ["a", "b"])
    file.write_text(re.sub(r"^# (\w+ = )", r"\1", file.read_text(), flags=re.MULTILINE))
    shown = read_settings(file)
    examples = {"sets", "compare", "l1_ratio"}
    assert shown.model.model_dump(exclude=examples) == ModelSection().model_dump(exclude=examples)
    assert shown.model.ratios == ModelSection().ratios
    assert shown.maps.model_dump() == plain.maps.model_dump()
    assert shown.average == "stimulus"
    with pytest.raises(FileExistsError):
        init(file)
