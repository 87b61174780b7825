import datetime
import gzip
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from soslasso.formats import table_files, table_text
from soslasso.formats.tables import ReadOptions, read_number_table, read_pairs, read_table
from tests.damage import count_refusals

CLEAN = "dose,größe,site\n1250.5,-0.125,north\n980,1.375,south\n2000.25,2.5,north\n15,0.001,north\n"
NUMBERS = [[1250.5, -0.125], [980, 1.375], [2000.25, 2.5], [15, 0.001]]
SITES = ["north", "south", "north", "north"]
SEMICOLONS = CLEAN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines()
NAMED_ROWS = "".join(f"r{number},{row}\n" for number, row in enumerate(ROWS))

SAVED_AS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "spaces below a title": "Results of the trial in May\n\n" + CLEAN.replace(",", " "),
    "aligned": "".join(" ".join(f"{cell:>9}" for cell in row.split(",")) + " \n" for row in CLEAN.splitlines()),
    "spaces and decimal commas": COMMAS.replace(";", " "),
    "spaces, as R writes": f'"dose" "größe" "site"\n{NAMED_ROWS.replace(",", " ")}',
    "decimal commas": COMMAS,
    "quoted decimal commas": "\n".join('"' + row.replace(";", '","') + '"' for row in COMMAS.splitlines()),
    "thousands points": COMMAS.replace("1250", "1.250").replace("2000", "2.000"),
    "thousands spaces": COMMAS.replace("1250", "1\u00a0250"),
    "thousands commas": SEMICOLONS.replace("1250", "1,250"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "mark and quotes": CLEAN.replace("dose", '"dose"').encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": COMMAS.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "title": "Trial 7\n\n" + CLEAN,
    "title with a comma": "Trial 7, May\n" + CLEAN,
    "padded title": "Trial 7;;\n;;\n" + COMMAS,
    "comments": "# Exported: today\n# by hand\n" + CLEAN + "# end\n",
    "separator line": "sep=;\n" + SEMICOLONS,
    "two header rows": "Amounts,,Place\n" + CLEAN,
    "empty rows": CLEAN.replace("south\n", "south\n\n  \n,,\n") + ",,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "padding": CLEAN.replace(",", " , "),
    "cased names": CLEAN.replace(HEADER, "DOSE,Größe,Site"),
    "cased labels": CLEAN.replace("2.5,north", "2.5, NORTH."),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "exponent": CLEAN.replace("980", "9.8E+02"),
    "write.csv": f'"",{HEADER}\n{NAMED_ROWS}',
    "write.table": f"{HEADER}\n{NAMED_ROWS}",
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def assert_clean(table):
    assert table.matrix(["dose", "größe"]).tolist() == NUMBERS
    assert table.labels("site").tolist() == SITES


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("way", SAVED_AS)
def test_each_way_of_saving_gives_the_same_values(saved, way):
    assert_clean(read_table(saved(SAVED_AS[way])))


def test_other_formats_give_the_same_values(saved, tmp_path):
    frame = pd.read_csv(saved(CLEAN))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1)
    zipped = saved(gzip.compress(CLEAN.encode()), "t.csv.gz")
    for source in (
        frame,
        frame.astype({"site": "category"}),
        tmp_path / "t.parquet",
        tmp_path / "t.xlsx",
        zipped,
    ):
        assert_clean(read_table(source))


def test_an_index_of_several_levels_only_names_the_rows():
    frame = pd.DataFrame({"x": [1, 2], "flag": pd.arrays.SparseArray([True, False])}, [["a", "b"], [7, 8]])
    assert read_table(frame).names == ["row names", "x", "flag"]


def test_no_digit_is_lost(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)) * [1, 1e-200, 1e200], columns=[*"abc"])
    frame["d"] = frame["a"].astype("float32")
    frame.astype(float).to_csv(tmp_path / "t.csv", index=False)
    for source in (frame, tmp_path / "t.csv"):
        assert np.array_equal(read_table(source).matrix([*"abcd"]), frame.to_numpy())


@pytest.mark.parametrize("word", ["", "NA", "n/a", "NaN", "null", "#N/A", "#DIV/0!", ".", "?", "-", "None"])
def test_missing_values_are_placed(saved, word):
    table = read_table(saved("Title\n\n" + CLEAN.replace("980", word)))
    assert np.isnan(table.numbers("dose", allow_missing=True)).tolist() == [False, True, False, False]
    with pytest.raises(ValueError, match=r"table\.csv: a value is missing at row 5, column 'dose'"):
        table.numbers("dose")


def test_none_and_minus_are_labels_among_labels(saved):
    table = read_table(saved("drug,gram\nNone,-\naspirin,+\nNA,+\n"))
    assert table.labels("drug", allow_missing=True).tolist() == ["None", "aspirin", ""]
    assert table.labels("gram").tolist() == ["-", "+", "+"]


def test_missing_words_can_be_chosen(saved):
    table = read_table(saved("ion,level\nNa,-999\nK,4\n"), ReadOptions(missing=("-999",)))
    assert table.labels("ion").tolist() == ["Na", "K"]
    assert table.missing(["level"]).ravel().tolist() == [True, False]


@pytest.mark.parametrize("cell", ["about 980", "980 mg", "<980", "(980)", "inf", "1e999"])
def test_a_stray_word_is_an_error_and_not_a_category(saved, cell):
    table = read_table(saved(CLEAN.replace("980", cell)))
    assert table.is_numeric("dose")
    with pytest.raises(ValueError, match="a number is needed at row 3, column 'dose'"):
        table.numbers("dose", allow_missing=True)


def test_measurements_that_are_mostly_censored_stay_numeric():
    assert read_table(pd.DataFrame({"x": ["low"] * 10 + [0.5, 1.5, 2.5, 3.5, 4.5]})).is_numeric("x")


@pytest.mark.parametrize(
    ("text", "decimal", "first"),
    [
        ("x\ty\n1,234\t1\n987\t2\n", ".", 1234),
        ("x;y\n1.234;1\n987;2\n", ",", 1234),
        ("x;y\n1.234;1\n2,5;2\n", ".", 1.234),
    ],
)
def test_numbers_that_read_two_ways_need_the_decimal_mark(saved, text, decimal, first):
    with pytest.raises(ValueError, match=r"two ways at row 2, column 'x'.*--decimal"):
        read_table(saved(text)).numbers("x")
    assert read_table(saved(text), ReadOptions(decimal=decimal)).numbers("x")[0] == first


def test_rows_that_start_with_a_hash_are_kept(saved):
    table = read_table(saved("#id,x,y\n#1,,\n#N/A,2,\nc,3,4\nd,5,6\ne,7,8\n# a comment,,\n"))
    assert table.texts("#id") == ["#1", "#N/A", "c", "d", "e"]


def test_a_cell_too_many_in_every_row_is_reported(saved):
    with pytest.warns(UserWarning, match="one more cell than the header"):
        read_table(saved("name,x\na,1,5\nb,2,5\n"))


def test_labels(saved):
    table = read_table(saved("gene,run,code,sex\nAA,1.0,007,M\nAa,1,7,m\naa,2,1E5,M\n"))
    assert table.labels("gene").tolist() == ["AA", "Aa", "aa"]
    assert table.labels("run").tolist() == ["1", "1", "2"]
    assert table.labels("code").tolist() == ["007", "7", "1E5"]
    with pytest.warns(UserWarning, match="read 'm' as 'M'"):
        assert table.labels("sex").tolist() == ["M"] * 3
    assert read_table(table.source, ReadOptions(keep_case=True)).labels("sex").tolist() == ["M", "m", "M"]


def test_names(saved):
    table = read_table(saved("x,X,twice,twice,body_mass\n1,2,3,4,5\n"))
    assert table.matrix(["x", "X", " Body Mass"]).tolist() == [[1, 2, 5]]
    with pytest.raises(ValueError, match="2 columns are named 'twice'"):
        table.numbers("twice")
    with pytest.raises(ValueError, match="Did you mean 'body_mass'"):
        table.numbers("body_mas")


def test_options_override_detection(saved):
    text = "a b c\n" + "вид рост\n" + "1 2\n3 4\n"
    table = read_table(saved(text.encode("cp1251")), ReadOptions("cp1251", "space", header_row=2))
    assert table.numbers("рост").tolist() == [2, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows below"),
        (CLEAN + "7,8", "row 6 .* has 2"),
        (CLEAN.replace("south", "south,east"), "row 3 .* has 4"),
        (CLEAN.replace("south", '"south'), "quotation mark"),
        (CLEAN + "Total,3.751,\n", "sums up"),
        (bytes(range(128)), "not a text file"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as .xlsx"),
        (b"PK\x03\x04" + bytes(100), "damaged"),
    ],
)
def test_refusals_name_the_file_and_the_cause(saved, content, cause):
    with pytest.raises(ValueError, match=rf"table\.csv.*{cause}"):
        read_table(saved(content))


def test_sheets(tmp_path):
    book, file = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes on the trial"])
    for title in ("first", "second"):
        sheet = book.create_sheet(title)
        for row in (["x", "y"], [1.234, title], ["2,5", title]):
            sheet.append(row)
        book.save(file)
        if title == "first":
            assert read_table(file).numbers("x").tolist() == [1.234, 2.5]
    with pytest.raises(ValueError, match="--sheet: 'first', 'second'"):
        read_table(file)
    assert read_table(file, ReadOptions(sheet="Second")).labels("y")[0] == "second"


def test_limits(saved, monkeypatch, tmp_path):
    monkeypatch.setattr(table_files, "MAX_CELLS", 1000)
    monkeypatch.setattr(table_text, "MAX_CELLS", 1000)
    monkeypatch.setattr(table_files, "MAX_BYTES", 100_000)
    pd.DataFrame(np.zeros((1000, 2)), columns=["a", "b"]).to_parquet(tmp_path / "t.parquet")
    for file in (saved("a,b\n" + "1,2\n" * 1000), tmp_path / "t.parquet"):
        with pytest.raises(ValueError, match="more than 1,000 cells"):
            read_table(file)
    with pytest.raises(ValueError, match="more than 100,000 bytes"):
        read_table(saved(gzip.compress(b"1" * 200_000), "t.csv.gz"))


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3,4\n5,6,nan,8\n",
        "a,b,c,d\n1,2,3,4\n5,6,NA,8\n",
        "0,1,2,3\n1,2,3,4\n5,6,,8\n",
        ",0,1,2,3\n0,1,2,3,4\n1,5,6,,8\n",
        "1, 2, 3, 4\n5, 6, nan, 8\n",
        "first one,b b,c c,d d\n1,2,3,4\n5,6,,8\n",
        "r1,1,2,3,4\nr2,5,6,,8\n",
        "  1.0e+00 2.0e+00   3 4\n  5 6 nan 8\n",
        "1,0;2,0;3,0;4,0\n5,0;6,0;NA;8,0\n",
    ],
)
def test_matrices(saved, text):
    np.testing.assert_array_equal(read_number_table(saved(text)), [[1, 2, 3, 4], [5, 6, np.nan, 8]])


def test_a_matrix_keeps_first_rows_that_have_gaps(saved):
    rows = ",2,3\n" + "4,5,6\n" * 5
    np.testing.assert_array_equal(read_number_table(saved("1,,\n" + rows))[:2], [[1, np.nan, np.nan], [np.nan, 2, 3]])


def test_pairs_keep_their_first_row(saved):
    assert read_pairs(saved("g1\tA\ng2\tB\n")) == (["g1", "g2"], ["A", "B"])


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.xlsx", "t.parquet"])
def test_damaged_files_are_read_or_refused(saved, tmp_path, name):
    frame, file = pd.read_csv(saved(CLEAN)), tmp_path / name
    {".xlsx": frame.to_excel, ".parquet": frame.to_parquet}.get(file.suffix, frame.to_csv)(file)

    def read(file):
        table = read_table(file)
        return table.matrix(["dose", "größe"]), table.labels("site"), table.transpose("site")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        assert count_refusals(read, file) > 20


@pytest.mark.parametrize("delimiter", ["\t", ",", " "])
@pytest.mark.parametrize(
    "comments",
    [
        ["#Who Age State"],
        ["#Who Age State", "#STRING NUMBER STRING", "#1 1 1"],
        ["##format 4.2", "# made on Monday", "# by hand", "\uff03a b c"],
    ],
)
def test_comments_as_wide_as_the_table(saved, comments, delimiter):
    lines = [*comments, "id age state", "p1 50 ill", "# p2 left", "p3 61 well", "p4 NA well", "# the end"]
    table = read_table(saved("\n".join(lines).replace(" ", delimiter).replace(f"#{delimiter}", "# ")))
    assert table.names == ["id", "age", "state"]
    assert table.texts("age") == ["50", "61", "NA"]


@pytest.mark.parametrize("top", ["#id,x", "# id,x", "## made,today\n#id,x"])
def test_a_header_may_start_with_a_hash(saved, top):
    assert read_table(saved(f"{top}\na,1\n#b,2\nc,3\n")).numbers("x").tolist() == [1, 2, 3]


def test_numpys_header(tmp_path):
    np.savetxt(tmp_path / "t.txt", NUMBERS, header="dose size")
    assert read_table(tmp_path / "t.txt").matrix(["dose", "size"]).tolist() == NUMBERS


@pytest.mark.parametrize("text", ["trial type\nleft hand\nright hand\n", "body mass\n1\n2\n", "run\nrun 1\nrun 2\n"])
def test_words_in_one_column_are_not_split(saved, text):
    assert read_table(saved(text)).names == [text.partition("\n")[0]]


def test_quoted_cells_keep_their_delimiters_and_quotes(saved):
    table = read_table(saved('a,b\n"x, y",1\n"two\nlines", "2"\n"5"" wide",3\n'))
    assert table.texts("a") == ["x, y", "two lines", '5" wide']
    assert table.numbers("b").tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="quotation mark is out of place in row 2"):
        read_table(saved('a,b\n"x,1\n"y",2\nz,3\n'))


DATES = (
    "2021-01-24|2021/1/24|24/01/2021|1/24/21|24.01.2021|24-01-21|24 Jan 2021|24JAN2021|24-Jan-21|January 24, 2021"
    "|Jan 24th 2021|Sun, 24 Jan 2021 10:00:00 GMT|2021-01-24T10:30:00+01:00|1/24/2021 3:30 PM|2021-01|Jan-21|01/2021"
    "|January 2021|24. März 2021|24 de enero de 2021|2021年1月24日|2021Q1|Sun Jan 24 10:00:00 2021|2021-Jan-24"
    "|January 24|24th January|2021-01-24 10"
)


def test_dates_are_told_from_labels():
    labels = ["MARCH1", "SEPT2", "OCT4", "10-14", "1001-01", "P01-2", "may", "1/2", "10:30", "T1 2", "marker 12"]
    table = read_table(pd.DataFrame({text: [text] for text in [*DATES.split("|"), *labels]}))
    assert [name for name in table.names if not table.is_date(name)] == labels


def test_dates_become_days_unless_unclear():
    table = read_table(pd.DataFrame({"a": ["02/01/1970", "13/01/1970", ""], "b": ["02/01/1970", "03/01/1970", ""]}))
    np.testing.assert_array_equal(table.days("a"), [1, 12, np.nan])
    with pytest.raises(ValueError, match="a date is unclear at row 1, column 'b'"):
        table.days("b")


@pytest.mark.parametrize("form", ["pandas", "pandas parquet", "polars", "lazy polars", "polars parquet"])
def test_typed_columns_keep_their_types(tmp_path, form):
    columns = {
        "x": [1.234, None, 1e-300],
        "long": [2**60 + 1, 2**60 + 2, 7],
        "whole": [10**15, 2, 3],
        "flag": [True, False, True],
        "day": [datetime.date(1970, 1, day) for day in (1, 2, 3)],
        "odd": [[1], [2, 3], []],
        "arm": ["low", "high", "none"],
        "site": ["south", "north", "south"],
    }
    order, file = ["none", "low", "unused", "high"], tmp_path / "t.parquet"
    if "pandas" in form:
        source = pd.DataFrame(columns).astype({"arm": pd.CategoricalDtype(order)})
        source.to_parquet(file)
    else:
        pl = pytest.importorskip("polars")
        source = pl.DataFrame(columns, schema_overrides={"arm": pl.Enum(order), "site": pl.Categorical})
        source.write_parquet(file)
    table = read_table(file if "parquet" in form else source.lazy() if "lazy" in form else source)
    np.testing.assert_array_equal(table.numbers("x", allow_missing=True), [1.234, np.nan, 1e-300])
    assert [table.texts(name) for name in ("long", "whole")] == [list(map(str, columns[n])) for n in ("long", "whole")]
    assert table.factor("arm").levels == ("none", "low", "high")
    assert (table.factor("site").levels, table.factor("flag").levels) == (("north", "south"), ("false", "true"))
    assert table.is_date("day") and table.days("day").tolist() == [0, 1, 2]
