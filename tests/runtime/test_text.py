import pytest

from soslasso.runtime.text import decode_text


def table(words):
    return ",".join(words.split()) + "\r\n" + "1.5,2,3\r\n" * 200


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_is_read(encoding):
    text = table("Größe température âge")
    assert decode_text(text.encode(encoding), "file") == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_script_is_read_from_unicode(encoding):
    text = table("키 身長 рост")
    assert decode_text(text.encode(encoding), "file") == text


@pytest.mark.parametrize("words", ["Größe Länge", "durée âge", "µg °C m²", "São João", "año señal", "Ålesund Tromsø"])
def test_western_european_is_read_with_a_warning(words):
    with pytest.warns(UserWarning, match="data.csv is not Unicode"):
        assert decode_text(table(words).encode("cp1252"), "data.csv") == table(words)


@pytest.mark.parametrize(("encoding", "words"), [("cp1250", "długość"), ("cp1251", "вид рост"), ("cp932", "年齢 身長")])
def test_other_code_pages_are_read_when_named(encoding, words):
    data = table(words).encode(encoding)
    with pytest.warns(UserWarning, match="give its encoding"):
        decode_text(data, "file")
    assert decode_text(data, "file", encoding) == table(words)


@pytest.mark.parametrize(("encoding", "cause"), [("utf-8", "not text in that encoding"), ("utf-9", "not the name")])
def test_a_wrong_encoding_is_refused(encoding, cause):
    with pytest.raises(ValueError, match=cause):
        decode_text("größe".encode("cp1252"), "file", encoding)
