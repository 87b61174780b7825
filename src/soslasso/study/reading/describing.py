"""What a report says and shows of a study's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.trials import AUTOCORRELATION
from soslasso.study.schema import StudyFile

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def input_methods(subjects: Sequence[Subject], settings: StudyFile) -> list[str]:
    """Sentences for the methods paragraph."""
    if not any(subject.files.events for subject in subjects):
        return []
    glm = settings.glm
    return [
        f"Each {glm.estimates}'s response was estimated by a general linear model ({glm.hrf} response function, "
        f"cosine drifts below {glm.high_pass:g} Hz, AR(1) noise with coefficient {AUTOCORRELATION}), in which each "
        "regressor had a ridge penalty equal to its own energy; the estimates were scaled to equal noise variance."
    ]


def input_figures(subjects: Sequence[Subject], settings: StudyFile) -> dict[str, tuple[Figure, str]]:
    """By the stem of its file, each figure and its caption."""
    return {}
