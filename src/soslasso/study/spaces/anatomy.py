"""What a map in a volume may be drawn on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from soslasso.study.reading.atlases import values_at
from soslasso.study.reading.files import find_one
from soslasso.study.reading.images import Image, as_image
from soslasso.study.reading.subjects import Subject
from soslasso.study.spaces.matching import check_same_space, fits_mni, is_mni

_TEMPLATE = Path("MNI152")
_LEAST_ON_ANATOMY = 0.5  # of the features, since a mask may be wider than a brain without its skull


@dataclass(frozen=True)
class Anatomy:
    """An image that the study gives, or else the MNI template."""

    file: Path | None
    is_mni: bool

    def image(self) -> Any:
        from soslasso.study.drawing.volumes import mni_template

        if self.file is None:
            return mni_template()
        image = Image(self.file)
        return as_image(image.only_volume(), image.affine, image.space)


def find_anatomy(subjects: Sequence[Subject], given: Path | None) -> Anatomy | None:
    """None, unless the subjects are known to match one."""
    if given is None:
        return Anatomy(None, True) if all(map(is_mni, subjects)) else None
    first, xyz = subjects[0], np.asarray(subjects[0].xyz)
    if xyz.shape[1] != 3:
        raise ValueError(f"anatomy under [maps] needs 3-D coordinates, but {first.xyz_file} has {xyz.shape[1]}")
    if given == _TEMPLATE:
        for subject in subjects:
            check_same_space(Path(f"tpl-{given}"), "template", subject)
            if not fits_mni(subject):
                raise ValueError(f"Subject {subject.id}: {subject.xyz_file} reaches outside the {given} template")
        return Anatomy(None, True)
    file = find_one(first.files.folder, given)
    check_same_space(file, "anatomy", first)
    if (share := np.count_nonzero(values_at(file, xyz)) / len(xyz)) < _LEAST_ON_ANATOMY:
        raise ValueError(
            f"only {share:.0%} of the features of {first.xyz_file} lie on the anatomy {file}. Is it in their space?"
        )
    return Anatomy(file, all(map(is_mni, subjects)))
