"""Turning a user's file into text."""

import io
import warnings

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = ["cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "mac-roman"]


def open_text(data: bytes, source: object, encoding: str | None = None) -> io.TextIOWrapper:
    """Decode Unicode or Western European bytes, or those of the given encoding. Line ends are kept.

    `source` names the file in a warning. Errors do not name it.
    """
    if encoding is None:
        import chardet

        encoding = chardet.detect(
            data, include_encodings=_UNICODE + _CODE_PAGES, max_bytes=len(data) + 1, compat_names=False
        )["encoding"]
        if encoding is None:
            raise ValueError("it holds control characters, so it is not a text file")
        # Data files have too few letters to tell code pages apart, so only the commonest is taken on trust.
        if encoding in _CODE_PAGES and data.decode(encoding, "replace") != data.decode("cp1252", "ignore"):
            raise ValueError(
                "it is not Unicode, and its letters could be read in several ways. Save it as UTF-8, or give its "
                "encoding (cp1252 for Western Europe, cp1250 for Central Europe, cp932 for Japanese...)"
            )
        if encoding in _CODE_PAGES:
            warnings.warn(
                f"{source} is not Unicode, and was read as Western European. "
                "If names look wrong, give its encoding or save it as UTF-8.",
                stacklevel=2,
            )
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding") from None
