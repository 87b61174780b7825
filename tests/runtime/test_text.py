import pytest

from soslasso.runtime.text import open_text


def table(words):
    return ",".join(words.split()) + "\r\n" + "1.5,2,3\r\n" * 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_is_read(encoding):
    text = table("Größe température âge")
    assert open_text(text.encode(encoding), "file").read() == text


@pytest.mark.parametrize("words", ["Größe Länge Gewicht", "température durée âge", "µg °C x", "São João idade"])
def test_western_european_is_read_with_a_warning(words):
    with pytest.warns(UserWarning, match="data.csv is not Unicode"):
        assert open_text(table(words).encode("cp1252"), "data.csv").read() == table(words)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", "długość szerokość wysokość"),
        ("cp1251", "вид рост вес"),
        ("gbk", "年龄 身高 体重"),
        ("cp932", "年齢 身長 体重"),
        ("cp949", "나이 신장 체중"),
    ],
)
def test_other_code_pages_are_refused_until_named(encoding, words):
    data = table(words).encode(encoding)
    with pytest.raises(ValueError, match="not Unicode"):
        open_text(data, "file")
    assert open_text(data, "file", encoding).read() == table(words)
