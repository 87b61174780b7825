"""Turning a user's file into text, and sorting names."""

import re
import warnings

_MOST_CONTROL_CHARACTERS = 0.03  # random bytes have three times this share


def natural_order(text: object) -> list[str | int]:
    """A sort key that puts run2 before run10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(text)))]


def looks_binary(text: str) -> bool:
    top = text[:10_000]
    return len(re.findall("[\x01-\x08\x0e-\x19\x1c-\x1f]", top)) > _MOST_CONTROL_CHARACTERS * len(top)


def decode_text(data: bytes, source: object, encoding: str | None = None) -> str:
    """Decode Unicode or Western European bytes, or those of the given encoding. Line ends are kept.

    `source` names the file in a warning. Errors do not name it.
    """
    import ftfy

    try:
        text, used = (data.decode(encoding), encoding) if encoding else ftfy.guess_bytes(data)
    except LookupError:
        raise ValueError(f"{encoding!r} is not the name of an encoding") from None
    except UnicodeError as error:
        raise ValueError(f"it is not text in that encoding ({error}). Give another with --encoding") from None
    if not encoding and not used.startswith("utf"):
        advice = "If names look wrong, give its encoding or save it as UTF-8."
        warnings.warn(f"{source} is not Unicode, and was read as Western European. {advice}", stacklevel=2)
    return text.replace("\0", "").removeprefix("\ufeff")
