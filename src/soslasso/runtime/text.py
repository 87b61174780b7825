"""Turning a user's file into text."""

import io
import warnings

# Data files are mostly digits, which is too little to tell legacy code pages apart.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def open_text(data: bytes, source: object, encoding: str | None = None) -> io.TextIOWrapper:
    """Decode Unicode or Western European bytes, or those of the given encoding. Line ends are kept.

    `source` names the file in a warning. Errors do not name it.
    """
    if encoding is None:
        import chardet

        encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
        if encoding is None:
            raise ValueError("it holds control characters, so it is not a text file")
        if "1252" in encoding:
            warnings.warn(
                f"{source} is not Unicode, and was read as Western European. "
                "If names look wrong, give its encoding or save it as UTF-8.",
                stacklevel=2,
            )
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding") from None
