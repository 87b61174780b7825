import itertools
import shutil

import numpy as np
import pytest

from soslasso.formats.atomic import atomic_file, atomic_folder, check_folder, read_summary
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
        check_folder(tmp_path / "out", ["a", "b"])
    with pytest.raises(FileExistsError, match="notes"):
        write(a="4", notes="ours")
    assert contents(tmp_path / "out") == {"a": "3", "notes": "mine"}
    write(b="5")
    assert contents(tmp_path / "out") == {"b": "5", "notes": "mine"}


OLD = {"summary.json": '{"run": 1}', "maps/one/a": "1", "maps/b": "1", "table": "1"}
NEW = {"summary.json": '{"run": 2}', "maps/two/a": "2", "maps/b": "2", "table": "2"}


def publish(folder, files, replaces=()):
    with atomic_folder(folder, replaces) as partial:
        for name, text in files.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_text(text)


def files_in(folder):
    return {name: text for name, text in contents(folder).items() if text}


def test_results_in_subfolders_are_replaced_around_other_files(tmp_path):
    publish(tmp_path, OLD | {"maps/notes": "mine"})
    publish(tmp_path, NEW, OLD)
    assert contents(tmp_path) == NEW | {"maps/notes": "mine", "maps": False, "maps/two": False}


@pytest.mark.parametrize("n_moves", range(len(OLD) + len(NEW)))
def test_a_swap_that_stops_at_any_point_loses_nothing(tmp_path, monkeypatch, n_moves):
    out, killed, move, moves = tmp_path / "out", tmp_path / "killed", shutil.move, itertools.count()

    def move_or_stop(source, target):
        if next(moves) == n_moves:
            shutil.copytree(out, killed)  # what a kill at this moment would leave
            raise KeyboardInterrupt
        move(source, target)

    publish(out, OLD)
    monkeypatch.setattr(shutil, "move", move_or_stop)
    with pytest.raises(KeyboardInterrupt):
        publish(out, NEW, OLD)
    assert files_in(out) == OLD
    assert (killed / "summary.json").exists() == (n_moves == 0)
    assert read_summary(killed) == {"run": 2 if n_moves else 1}
    publish(killed, NEW, OLD | NEW)
    assert files_in(killed) == NEW


@pytest.mark.parametrize("text", ["", "[1]", "3", "{"])
def test_another_programs_summary_names_no_owner(tmp_path, text):
    (tmp_path / "summary.json").write_text(text)
    assert read_summary(tmp_path) == {}


def test_text_stays_text_and_reads_back(tmp_path):
    texts = ["=SUM(A1)", "+1+1", "-2+3", "@x", "-1.5", "+", 'say "a"']
    numbers = np.array([-1.5, 1e-300, 0.1 + 0.2, np.nan, 0, 1, 2])
    write_table(tmp_path / "t.tsv", {"=name": texts, "x": numbers})
    first_cells = [line.split("\t")[0] for line in (tmp_path / "t.tsv").read_text().splitlines()]
    assert first_cells[:7] == ["'=name", "'=SUM(A1)", "'+1+1", "'-2+3", "'@x", "-1.5", "+"]
    table = read_table(tmp_path / "t.tsv")
    assert table.texts("=name") == texts
    np.testing.assert_array_equal(table.numbers("x", allow_missing=True), numbers)
