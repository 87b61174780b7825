"""What a report says and shows of a study's input."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from nibabel.affines import voxel_sizes

from soslasso.study.reading.bids import entities
from soslasso.study.reading.files import SubjectFiles
from soslasso.study.reading.images import MNI, Mask
from soslasso.study.reading.meshes import MeshMask
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.trials import AUTOCORRELATION
from soslasso.study.schema import GlmSection, StudyFile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMES_LISTED, _MASKS_SHOWN = 12, 12
_EXPANSIONS = {
    "basic": "",
    "derivatives": " with derivatives",
    "power2": " with squares",
    "full": " with derivatives and the squares of both",
}
_SIGNALS = {
    "motion": "six motion parameters",
    "wm_csf": "white matter and CSF signals",
    "global_signal": "the global signal",
}


def _range(values: Iterable[float]) -> str:
    low, *_, high = sorted([*values] * 2)
    ends = [f"{value:,}" if isinstance(value, int) else f"{value:.4g}" for value in (low, high)]
    return " to ".join(dict.fromkeys(ends))


def _each(values: Iterable[str | None]) -> str:
    return " and ".join(dict.fromkeys(filter(None, values)))


def input_methods(subjects: Sequence[Subject], settings: StudyFile) -> list[str]:
    """Sentences for the methods paragraph."""
    sentences = []
    if matrices := [subject for subject in subjects if not subject.mask]:
        sentences.append(f"The data were matrices of {_range(subject.X.shape[1] for subject in matrices)} features.")
    if images := [subject for subject in subjects if subject.mask]:
        sentences += [_source(images), _features(images)]
    if raw := [subject for subject in subjects if subject.records]:
        sentences += _estimation(raw, settings.glm)
    return sentences


def _source(subjects: Sequence[Subject]) -> str:
    masks = [subject.mask for subject in subjects if subject.mask]
    sentence = f"The data were {_each(mask.data.format for mask in masks)} images"
    if tasks := _each(entities(file.name).get("task") for subject in subjects for file in subject.files.data):
        sentence += f" of the task {tasks}"
    if sources := _each(subject.files.source for subject in subjects):
        sentence += f", preprocessed by {sources}"
    is_mni = all(isinstance(mask, Mask) and mask.data.space == MNI for mask in masks)
    if spaces := _each(subject.files.space for subject in subjects) or "MNI" * is_mni:
        sentence += f", in {spaces} space"
    return f"{sentence}."


def _features(subjects: Sequence[Subject]) -> str:
    counts = _range(subject.X.shape[1] for subject in subjects)
    kinds = _each(_kind(subject.mask) for subject in subjects if subject.mask)
    return f"The features were {counts} {kinds}, {_each(_selection(subject.files) for subject in subjects)}."


def _kind(mask: Mask | MeshMask) -> str:
    if isinstance(mask, Mask):
        return f"voxels of {' x '.join(f'{size:.4g}' for size in voxel_sizes(mask.data.affine))} mm"
    meshes = _each(Path(mesh.name).name for mesh in mask.meshes.values())
    return f"vertices (on {meshes})" + " and subcortical voxels" * (not mask.structures[-1].is_surface)


def _selection(files: SubjectFiles) -> str:
    if not files.masks:
        return "those that held data"
    if files.masks[0] == files.mask:
        return "those within a given mask"
    return "those within the brain masks of all of a subject's runs" + " and a given mask" * bool(files.mask)


def _estimation(subjects: Sequence[Subject], glm: GlmSection) -> list[str]:
    runs = [run for subject in subjects for run in subject.records]
    tr, start = _range(np.median(np.diff(run.times)) for run in runs), _range(run.times[0] for run in runs)
    sentences = [
        f"Each subject had {_range(len(subject.records) for subject in subjects)} runs of "
        f"{_range(len(run.times) for run in runs)} volumes (TR {tr} s, with the first volume timed at {start} s).",
        f"Each {glm.estimates}'s response was estimated by a general linear model ({glm.hrf} response function, "
        f"cosine drifts below {glm.high_pass:g} Hz, AR(1) noise with coefficient {AUTOCORRELATION}), in which each "
        "regressor had a ridge penalty equal to its own energy; the estimates were scaled to equal noise variance.",
    ]
    names = list(dict.fromkeys(name for run in runs for name in run.confounds))
    if not any(subject.files.confounds for subject in subjects):
        sentences.append("No confounds were modelled.")
    elif glm.strategy:
        sentences.append(f"The confounds, chosen with nilearn, were {'; '.join(_strategy(glm))}.")
    elif names:
        listed = names if len(names) <= _NAMES_LISTED or not glm.confounds else glm.confounds
        sentences.append(f"The confounds were {', '.join(listed)}.")
    else:
        sentences.append("The confounds were all the columns of each run's file of them.")
    if glm.strategy:
        options, share = glm.strategy_options, sum(run.n_scrubbed for run in runs) / sum(len(run.times) for run in runs)
        which = "Volumes that were not yet steady"
        if "scrub" in glm.components:
            which += (
                f", had a framewise displacement over {options['fd_threshold']:g} mm or a standardised DVARS over "
                f"{options['std_dvars_threshold']:g}, or were then left in stretches of fewer than {options['scrub']}"
            )
        sentences.append(
            f"{which} were left out ({share:.1%} of all), and so were events that lost most of their response."
        )
    return sentences


def _strategy(glm: GlmSection) -> list[str]:
    options = glm.strategy_options
    parts = [name + _EXPANSIONS[options[key]] for key, name in _SIGNALS.items() if key in options]
    if "compcor" in options:
        parts.append(f"{options['n_compcor']} CompCor components ({options['compcor']})")
    return parts + ["fMRIPrep's cosines"] * ("high_pass" in glm.components) + (glm.confounds or []) or ["none"]


def input_figures(subjects: Sequence[Subject], settings: StudyFile) -> dict[str, tuple[Figure, str]]:
    """By the stem of its file, each figure and its caption."""
    from soslasso.study.drawing import inputs

    figures = {}
    if run := next((subject.records[0] for subject in subjects if subject.records), None):
        caption = f"The design matrix of {run.file.name}. Each regressor is scaled to its own peak."
        figures["design_matrix"] = inputs.design_figure(run.design, run.times), caption
    volumes = {subject.id: subject.mask for subject in subjects if isinstance(subject.mask, Mask)}
    surfaces = [subject.mask for subject in subjects if isinstance(subject.mask, MeshMask)]
    if volumes:
        shown = list(volumes.items())[:_MASKS_SHOWN]
        panels = [(name, next(mask.data.chunks(1))[..., 0], mask.image(np.ones(len(mask.xyz)))) for name, mask in shown]
        whose = "Each subject's" if len(shown) == len(volumes) else f"For the first {len(shown)} subjects, the"
        caption = f"{whose} mask, in red, on its first volume: from the right, from behind and from above."
        figures["mask_check"] = inputs.masks_figure(panels), caption
    elif surfaces:
        figures["mask_check"] = (
            _coverage(surfaces),
            "Vertices that some subjects lack are coloured, and those that all lack are dark.",
        )
    return figures


def _coverage(masks: Sequence[MeshMask]) -> Figure:
    from soslasso.study.drawing.cortex import CortexPictures

    meshes = masks[0].meshes
    starts = dict(zip(meshes, np.cumsum([0, *(len(mesh.points) for mesh in meshes.values())]), strict=False))
    counts = np.zeros(sum(len(mesh.points) for mesh in meshes.values()))
    for own in (structure for mask in masks for structure in mask.structures if structure.is_surface):
        counts[starts[own.name] + own.members] += 1
    pictures = CortexPictures(len(counts))
    for name, mesh in meshes.items():
        vertices, side = np.arange(len(mesh.points)), name.rpartition("_")[2].lower()
        pictures.add_hemisphere(mesh.name, side, mesh.points, mesh.faces, vertices, starts[name] + vertices)
    lacking = np.where(counts > 0, 1 - counts / len(masks), 0)
    return pictures.figure(lacking, counts > 0, np.zeros(len(counts), bool), "share of subjects without data")
