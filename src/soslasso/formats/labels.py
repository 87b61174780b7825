"""When two spellings are the same name or label."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

_GENOTYPE = re.compile(r"(([a-z])/?\2 ?)+")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0*")


def tidy(text: str) -> str:
    """One spelling of accents and spaces, without the apostrophe that guards a formula sign."""
    text = " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())
    return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text


def name_key(name: str) -> str:
    """What is left of a column's name once case, width, padding and word separators are set aside."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().replace("_", " ")


def _places_by(keys: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


class NameIndex:
    """Finds a name among some others: as it is spelt, or failing that by its `name_key`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self.exact = names, _places_by(names)

    @functools.cached_property
    def loose(self) -> dict[str, list[int]]:
        return _places_by(map(name_key, self._names))

    def places(self, name: str) -> list[int]:
        return self.exact.get(name) or self.loose.get(name_key(name), [])


def label_key(label: object, keep_case: bool = False) -> str:
    """Equal for two spellings of one label, such as "Face" and "face.", or 1 and "1.0".

    Case is kept in genotypes, where AA, Aa and aa are three labels.
    """
    text = unicodedata.normalize("NFKC", tidy(str(label)))
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    text = text.removesuffix(".")
    return text if keep_case or _GENOTYPE.fullmatch(text.casefold()) else text.casefold()


def listing(items: Sequence[object], most: int = 8) -> str:
    """Name the first few items, for a message."""
    shown = ", ".join(repr(str(item)[:60]) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
