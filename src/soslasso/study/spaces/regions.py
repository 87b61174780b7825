"""Naming clusters after the regions of an atlas."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soslasso.study.reading.atlases import read_region_names, table_beside, values_at, values_on, whole_labels
from soslasso.study.reading.files import find_all, find_one
from soslasso.study.reading.subjects import Subject
from soslasso.study.reading.surfaces import Structure
from soslasso.study.schema import MapsSection
from soslasso.study.spaces.matching import check_same_space


@dataclass(frozen=True, eq=False)
class Regions:
    """Each cell's region, as an index into `names`, of which the first is empty."""

    of_cells: np.ndarray
    names: np.ndarray

    @classmethod
    def in_volume(cls, maps: MapsSection, subject: Subject, places: np.ndarray) -> "Regions":
        atlas = find_one(subject.files.folder, str(maps.atlas))
        check_same_space(atlas, "atlas", subject)
        if places.shape[1] != 3:
            raise ValueError(f"the atlas {atlas} is an image, so the features need 3-D coordinates")
        return cls._named([(values_at(atlas, places), {})], atlas, maps, subject)

    @classmethod
    def on_mesh(cls, maps: MapsSection, subject: Subject, structures: Sequence[Structure]) -> "Regions":
        files = find_all(subject.files.folder, str(maps.atlas))
        return cls._named(values_on(files, structures, subject.file), files[0], maps, subject)

    @classmethod
    def _named(
        cls, parts: list[tuple[np.ndarray, dict[int, str]]], atlas: Path, maps: MapsSection, subject: Subject
    ) -> "Regions":
        """A table that is given overrules the atlas's own names. Without either, regions go by their numbers."""
        table = maps.atlas_labels and find_one(subject.files.folder, maps.atlas_labels)
        if not any(own for _, own in parts):
            table = table or table_beside(atlas)
        listed, names, of_cells = read_region_names(table) if table else {}, [""], []
        for values, own in parts:
            labels, inverse = np.unique(whole_labels(values, atlas), return_inverse=True)
            if table and (unlisted := sorted(set(labels.tolist()) - {0, *listed})):
                raise ValueError(f"the atlas {atlas} has a region {unlisted[0]}, which {table} does not list")
            of_cells.append(np.where(labels == 0, 0, len(names) + np.arange(len(labels)))[inverse])
            names += [(listed or own).get(label) or f"region {label}" for label in labels.tolist()]
        if not any(own.any() for own in of_cells):
            raise ValueError(f"no feature of {subject.xyz_file} lies in a region of the atlas {atlas}")
        return cls(np.concatenate(of_cells).astype(np.int32), np.array(names))

    def of_clusters(self, clusters: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """The region at each peak or, where there is none, the one that holds the most of its cluster."""
        regions = self.of_cells[peaks]
        for number in np.flatnonzero(regions == 0):
            inside = self.of_cells[clusters.ravel() == clusters.flat[peaks[number]]]
            regions[number] = np.bincount(inside[inside > 0], minlength=1).argmax()
        return self.names[regions]
