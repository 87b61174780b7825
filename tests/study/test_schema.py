import re

import pytest

from soslasso import Study
from soslasso.study.schema import ModelSection, parse_settings, read_settings
from soslasso.study.starter import INPUTS, write_starter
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
        ({"subjects": [{"id": "s1", "images": "a.nii", "samples": "a.tsv"}]}, "needs a 'mask'"),
        ({"subjects": [{"id": "s7", "matrx": "a.npy"}]}, "Subject s7: unknown key 'matrx'"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place(change, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        parse_settings(SMALLEST | change)


def test_a_file_from_windows_is_read_and_a_broken_one_named(tmp_path):
    file = tmp_path / "study.toml"
    write_starter(file)
    expected = read_settings(file)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_settings(file) == expected
    file.write_text('target = "label\n')
    with pytest.raises(ValueError, match=r"study\.toml is not valid TOML.*line 1"):
        Study.from_toml(file)


@pytest.mark.parametrize("kind", INPUTS)
def test_the_starter_shows_valid_settings_and_the_true_defaults(tmp_path, kind):
    file = tmp_path / "study.toml"
    write_starter(file, kind, 'odd "name"', ["a", "b"])
    plain = read_settings(file)
    assert (plain.target, plain.subjects[0].id) == ('odd "name"', ["a", "b"])
    file.write_text(re.sub(r"^# (\w+ = )", r"\1", file.read_text(), flags=re.MULTILINE))
    shown = read_settings(file)
    assert shown.model.model_dump(exclude={"sets"}) == ModelSection().model_dump(exclude={"sets"})
    assert shown.maps.model_dump() == plain.maps.model_dump()
    assert shown.average == "stimulus"
    with pytest.raises(FileExistsError):
        write_starter(file)
