"""BIDS names and sidecars."""

import json
import re
from pathlib import Path

from nibabel.filename_parser import splitext_addext

from soslasso.study.reading.images import Image
from soslasso.study.schema import GlmSection

_PLAUSIBLE_TR = (0.01, 30.0)
_ENTITY = re.compile(r"(?:^|_)(sub|ses|task|run)-0*([a-zA-Z0-9]+)")


def repetition_time(image: Image, glm: GlmSection) -> float:
    """Seconds between volumes: from the study, or else the BIDS sidecar, or else the header."""
    if glm.tr:
        return glm.tr
    source, seconds = image.file, image.seconds_apart
    if (sidecar := Path(splitext_addext(image.file)[0] + ".json")).is_file():
        try:
            if "RepetitionTime" in (fields := json.loads(sidecar.read_bytes())):
                source, seconds = sidecar, float(fields["RepetitionTime"])
        except (ValueError, TypeError, RecursionError) as error:
            raise ValueError(f"{sidecar} is not a valid BIDS sidecar ({error})") from None
    if not _PLAUSIBLE_TR[0] <= seconds <= _PLAUSIBLE_TR[1]:
        raise ValueError(f"{source} gives {seconds:g} s between volumes. Set tr under [glm].")
    return seconds


def check_pairing(image: Image, file: Path) -> None:
    """Files are paired in order, so one that is missing would shift the rest."""
    own, other = (dict(_ENTITY.findall(path.name)) for path in (image.file, file))
    if differing := [key for key in own if other.get(key, own[key]) != own[key]]:
        raise ValueError(f"{image.file} is paired with {file}, but their '{differing[0]}-' differs. Is a file missing?")
