import pytest

from soslasso import Sets
from soslasso.sets import gmt
from tests.damage import count_refusals

CLEAN = "APOPTOSIS\tcell death\tTP53\tBAX\tCASP3\nELSEWHERE\tna\tXIST\nREPAIR\t\tTP53\tATM\n"
GENES = ["ATM", "TP53", "GAPDH", "BAX", "TP53"]
EXPECTED = {"APOPTOSIS": [1, 3, 4], "REPAIR": [0, 1, 4], "GAPDH": [2]}


@pytest.fixture
def read(tmp_path):
    def read(content, genes=GENES):
        file = tmp_path / "sets.gmt"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return Sets.from_gmt(file, genes)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\t\t\n\t\t\t\n\n"),
        CLEAN.replace("\t", " \t "),
        CLEAN.replace("TP53", '"TP53"'),
        CLEAN.replace("cell death", '"cell death'),
        CLEAN.replace("BAX", "BAX,1.0\tBAX"),
        CLEAN.replace("ATM", "ATM,0.25"),
        CLEAN.replace("BAX\tCASP3", "CASP3 /// BAX"),
        CLEAN.replace("TP53", "Tp53"),
        "# curated sets\n" + CLEAN,
    ],
)
def test_files_as_people_save_them(read, content):
    sets = read(content)
    assert dict(zip(sets.names, (members.tolist() for members in sets), strict=True)) == EXPECTED
    assert "Genes with no column: 2\nSets left out for having none: 1" in sets.summary()


def test_a_western_european_file_is_read_with_a_warning(read):
    with pytest.warns(UserWarning, match="not Unicode"):
        sets = read(CLEAN.replace("cell death", "mort cellulaire programmée").encode("cp1252"))
    assert dict(zip(sets.names, (members.tolist() for members in sets), strict=True)) == EXPECTED


def test_letter_case_counts_where_it_tells_columns_apart(read):
    assert read("SET\tna\tDl\tDL\n", ["dl", "Dl"])[0].tolist() == [1]


def test_genes_span_tasks(read):
    sets = read(CLEAN, [["ATM", "BAX"], ["BAX"]])
    assert ([members.tolist() for members in sets], sets.task_sizes) == ([[1, 2], [0]], (2, 1))


@pytest.mark.parametrize("genes", [[7157, 581], [7157.0, 581.0], [b"7157", b"581"]])
def test_entrez_ids_match_in_any_type(read, genes):
    assert read("SET\tna\t581\t7157\n", genes)[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "HOLLOW\tna\t\n", "line 4: the set 'HOLLOW' is empty"),
        (CLEAN.replace("\t", ","), "separated by tabs"),
        ("SET\tna\t7157\n", "same kind of identifier"),
        ("A\tTP53\tBAX\nB\tATM\tBAX\n", "description"),
        ("", "no sets"),
        (bytes(range(128)) * 4, "not a text file"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(gmt, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="limit"):
        read(CLEAN)


def test_damaged_files(tmp_path):
    (file := tmp_path / "sets.gmt").write_text(CLEAN)
    assert count_refusals(lambda file: Sets.from_gmt(file, GENES), file, 60) > 0
