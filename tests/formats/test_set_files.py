import pytest

from soslasso.formats.set_files import read_set_file
from tests.wisc.lab import save_set_file


def test_indices_count_within_each_subject(tmp_path):
    save_set_file(file := tmp_path / "G.mat", [[[1, 2], [1]], [[], []], [[], [2, 1]]])
    sets = read_set_file(file, [3, 2])
    assert [members.tolist() for members in sets] == [[0, 1, 3], [3, 4], [2]]
    assert sets.task_sizes == (3, 2)
    with pytest.raises(ValueError, match=r"G\{1,1\} holds 2.*1 to 1"):
        read_set_file(file, [1, 2])
    with pytest.raises(ValueError, match="2 subjects, but there are 1"):
        read_set_file(file, [3])
