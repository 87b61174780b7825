import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from soslasso.formats.arrays import read_matrix
from tests.damage import count_refusals

X = np.arange(6, dtype=np.float32).reshape(3, 2) / 4


def test_every_format_gives_the_matrix(tmp_path):
    np.save(tmp_path / "x.npy", X)
    scipy.io.savemat(tmp_path / "x.mat", {"X": X, "other": 1})
    np.savetxt(tmp_path / "x.csv", X, delimiter=",", header="a,b", comments="")
    for name, variable in [("x.npy", None), ("x.mat", "X"), ("x.csv", None)]:
        np.testing.assert_array_equal(read_matrix(tmp_path / name, variable), X)
    mapped = read_matrix(tmp_path / "x.npy")
    assert isinstance(mapped, np.memmap) and mapped.dtype == np.float32 and not mapped.flags.writeable


def test_a_vector_is_one_column(tmp_path):
    np.save(file := tmp_path / "x.npy", X[:, 0])
    assert read_matrix(file).shape == (3, 1)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "plain numbers"),
        (np.array(["a"]), "real numbers"),
        (np.array([1j]), "real numbers"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.zeros((0, 2)), "empty"),
    ],
)
def test_refusals(tmp_path, array, message):
    np.save(file := tmp_path / "x.npy", array)
    with pytest.raises(ValueError, match=message):
        read_matrix(file)


def test_a_header_that_promises_too_much(tmp_path):
    with (file := tmp_path / "x.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**7,) * 2})
    with pytest.raises(ValueError, match="damaged"):
        read_matrix(file)


@pytest.mark.filterwarnings("ignore")  # NumPy remarks on odd headers
def test_damaged_files(tmp_path):
    np.save(file := tmp_path / "x.npy", X)
    assert count_refusals(read_matrix, file) > 50


def test_an_archive_gives_the_array_named_and_unpickles_nothing(tmp_path):
    np.savez(file := tmp_path / "x.npz", X=np.eye(2), objects=np.array([{}]))
    assert read_matrix(file, "X").tolist() == [[1, 0], [0, 1]]
    for variable, message in [(None, "It holds 'X', 'objects'"), ("objects", "plain numbers")]:
        with pytest.raises(ValueError, match=message):
            read_matrix(file, variable)
    assert count_refusals(lambda damaged: read_matrix(damaged, "X"), file) > 20


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("x.npy", lambda file: np.save(file, np.array([{}])), "Pickles are not read"),
        ("x.npz", lambda file: np.savez(file, np.array([{}])), "Pickles are not read"),
        ("x.npy", lambda file: file.write_bytes(pickle.dumps(X)), "Pickles are not read"),
        ("x.npz", lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(X)), "sparse matrix"),
    ],
)
def test_sound_files_of_other_kinds_are_not_called_damaged(tmp_path, name, write, message):
    write(file := tmp_path / name)
    with pytest.raises(ValueError, match=message):
        read_matrix(file)
