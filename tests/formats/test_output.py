import numpy as np
import pytest

from soslasso.formats.atomic import atomic_file, atomic_folder
from soslasso.formats.tables import read_table
from soslasso.formats.tsv import write_table


def contents(folder):
    return {str(file.relative_to(folder)): file.is_file() and file.read_text() for file in folder.rglob("*")}


def test_an_interrupted_file_leaves_the_old_one(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "a") as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a": "old"}


def test_a_folder_is_written_whole_or_not_at_all(tmp_path):
    def write(fail=False, **files):
        with atomic_folder(tmp_path / "out", replaces=["a", "b"]) as partial:
            for name, text in files.items():
                (partial / name).write_text(text)
            if fail:
                raise OSError("full")

    with pytest.raises(OSError, match="full"):
        write(fail=True, a="0")
    assert contents(tmp_path) == {}
    write(a="1", b="1")
    with pytest.raises(OSError, match="full"):
        write(fail=True, a="2")
    assert contents(tmp_path / "out") == {"a": "1", "b": "1"}
    write(a="3")
    assert contents(tmp_path / "out") == {"a": "3"}
    (tmp_path / "out" / "notes").write_text("mine")
    with pytest.raises(FileExistsError, match="notes"):
        write(a="4")
    assert contents(tmp_path / "out") == {"a": "3", "notes": "mine"}


def test_text_stays_text_and_reads_back(tmp_path):
    texts = ["=SUM(A1)", "+1+1", "-2+3", "@x", "-1.5", "+", 'say "a"']
    numbers = np.array([-1.5, 1e-300, 0.1 + 0.2, np.nan, 0, 1, 2])
    write_table(tmp_path / "t.tsv", {"=name": texts, "x": numbers})
    first_cells = [line.split("\t")[0] for line in (tmp_path / "t.tsv").read_text().splitlines()]
    assert first_cells[:7] == ["'=name", "'=SUM(A1)", "'+1+1", "'-2+3", "'@x", "-1.5", "+"]
    table = read_table(tmp_path / "t.tsv")
    assert table.texts("=name") == texts
    np.testing.assert_array_equal(table.numbers("x", allow_missing=True), numbers)
