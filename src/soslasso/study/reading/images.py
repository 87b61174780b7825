"""Brain images: volumes, masks, and values put back on their grid."""

import contextlib
import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.filename_parser import splitext_addext
from nibabel.spatialimages import SpatialImage

_SUFFIXES = {
    "NIfTI": (".nii", ".img", ".hdr"),
    "MGH": (".mgh", ".mgz"),
    "AFNI": (".head", ".brik", ".dset"),
    "GIFTI": (".gii",),
    "DICOM": (".dcm", ".ima", ".dicom"),
    "MINC": (".mnc",),
}
_DICOM_MARK = slice(128, 132)
MAX_GRID_VOXELS = 2**29  # a head at 0.3 mm
MAX_SUBJECT_VALUES = 2**33  # volumes times voxels in the mask: 32 GB
_CHUNK_VALUES = 2**23
_SAME_PLACE_MM = 0.01
_FAINTEST_IN_MASK = 0.01
# From the anterior commissure, a brain runs about 75 mm forward and 105 mm back.
_PAST_THE_FOREHEAD_MM, _HEAD_MM = 82, 125
_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_AFNI_SECONDS = {77001: 1e-3, 77002: 1.0}
# NIfTI's codes for the space that an affine leads to.
UNKNOWN, SCANNER, ALIGNED, TALAIRACH, MNI = range(5)


@contextlib.contextmanager
def reading(file: Path, kind: str | None = None) -> Iterator[None]:
    """Name the file in whatever its parser raises."""
    try:
        yield
    except PermissionError:
        raise
    except Exception as error:  # nibabel's readers fail on damage with a dozen kinds of error
        raise ValueError(f"{file} is damaged or is no {kind or image_format(file)} file ({error})") from None


def image_format(file: Path) -> str | None:
    """The format of brain images that a file's name shows, if any."""
    suffix = splitext_addext(file.name)[1].lower()
    return next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def load_image(file: Path) -> Any:
    """A volume or a CIFTI file, as nibabel opens it."""
    with file.open("rb") as stream:
        start = stream.read(_DICOM_MARK.stop)
    if not start:
        raise ValueError(f"{file} is empty")
    kind = "DICOM" if start[_DICOM_MARK] == b"DICM" else image_format(file)
    if kind in ("NIfTI", "MGH", "AFNI"):
        with reading(file):
            return nib.load(file)
    if kind == "GIFTI":
        raise ValueError(
            f"{file} is in GIFTI format, where a volume is needed. Surface data go under 'left' and 'right'."
        )
    found = f"is in {kind} format" if kind else "is not named as a brain image"
    raise ValueError(
        f"{file} {found}, and only NIfTI, Analyze, MGH, AFNI, GIFTI and CIFTI are read. Convert it, or give its "
        "values as a 'matrix' with 'coordinates'."
    )


def _header_facts(loaded: Any) -> tuple[str, int, float, float | None]:
    """A volume's format, the code of its space, its unit of length in mm, and the seconds between its volumes."""
    header = loaded.header
    if isinstance(loaded, nib.Nifti1Pair):
        length_unit, time_unit = header.get_xyzt_units()
        # A header without a unit of time holds only a placeholder.
        seconds = float(header["pixdim"][4]) * _SECONDS[time_unit] if time_unit in _SECONDS else None
        return "NIfTI", int(header["sform_code"] or header["qform_code"]), _MILLIMETRES.get(length_unit, 1.0), seconds
    if isinstance(loaded, nib.MGHImage):
        return "MGH", SCANNER, 1.0, float(header["tr"]) / 1000 or None
    if isinstance(loaded, nib.brikhead.AFNIImage):
        template = str(header.info.get("TEMPLATE_SPACE", "ORIG"))
        space = MNI if template.startswith("MNI") else SCANNER if template == "ORIG" else TALAIRACH
        unit = _AFNI_SECONDS.get(header.info.get("TAXIS_NUMS", [0] * 3)[2], 0)
        return "AFNI", space, 1.0, unit * header.get_zooms()[3] or None
    # Analyze stores no orientation, unless in SPM's .mat beside it.
    return "Analyze", ALIGNED if Path(loaded.file_map["mat"].filename).is_file() else UNKNOWN, 1.0, None


class Scan(ABC):
    """Volumes or surface maps whose header has been read and checked. `stored` lists all the files that hold them."""

    file: Path
    stored: list[Path]
    format: str
    n_volumes: int
    seconds_apart: float | None = None

    @abstractmethod
    def chunks(self) -> Iterator[np.ndarray]:
        """The volumes, along the last axis. They come a few at a time where the format allows it."""

    def only_volume(self) -> np.ndarray:
        if self.n_volumes != 1:
            raise ValueError(f"{self.file} must hold one volume, but it has {self.n_volumes}")
        (chunk,) = self.chunks()
        return np.nan_to_num(chunk[..., 0])


class Image(Scan):
    """Volumes. `affine` leads to millimetres in `space`, which is NIfTI's code for it."""

    def __init__(self, file: Path, loaded: Any = None) -> None:
        loaded = load_image(file) if loaded is None else loaded
        if isinstance(loaded, nib.Cifti2Image):
            raise ValueError(f"{file} is in CIFTI format, where a volume is needed")
        with reading(file):
            self.format, self.space, unit, self.seconds_apart = _header_facts(loaded)
            real, shape = loaded.get_data_dtype().kind in "iuf", tuple(map(int, loaded.shape))
        self.file, self._proxy, self._holder = file, loaded.dataobj, loaded.file_map["image"]
        self.stored = [path for part in loaded.file_map.values() if (path := Path(part.filename)).is_file()]
        self.shape, self.n_volumes = (*shape, 1, 1)[:3], math.prod(shape[3:])
        self.affine = loaded.affine * np.array([[unit]] * 3 + [[1.0]])
        if not real or min(shape, default=0) < 1 or sum(size > 1 for size in shape[3:]) > 1:
            raise ValueError(f"{file} must be a 3-D or 4-D image of real numbers; its shape is {shape}")
        if math.prod(self.shape) > MAX_GRID_VOXELS:
            raise ValueError(f"{file} has a grid of {self.shape}; the limit is {MAX_GRID_VOXELS:,} voxels")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise ValueError(f"{file} has no usable affine, so its voxels have no place in space")

    def chunks(self, most: int = _CHUNK_VALUES) -> Iterator[np.ndarray]:
        step, shape = max(1, most // math.prod(self.shape)), (*self.shape, self.n_volumes)
        with reading(self.file), self._holder.get_prepare_fileobj("rb") as stream:
            proxy = copy.copy(self._proxy) if self._proxy.shape == shape else self._proxy.reshape(shape)
            proxy.file_like = stream
            for start in range(0, self.n_volumes, step):
                yield np.asarray(proxy[..., start : start + step])
            stream.read()  # gzip checks its sum only at the end


class Features(ABC):
    """The places in a subject's images that are its features. `data` is its first image, and `xyz` is in mm."""

    data: Scan
    xyz: np.ndarray

    @abstractmethod
    def within(self, image: Scan) -> tuple[np.ndarray, ...]:
        """The features' indices in a volume of this image."""

    @abstractmethod
    def save(self, values: np.ndarray, stem: Path) -> None:
        """Write a value for each feature, and zero elsewhere, under this name and the format's ending."""

    def blank_rows(self, count: int) -> np.ndarray:
        """Rows of NaN, with a column for each feature."""
        if count * len(self.xyz) > MAX_SUBJECT_VALUES:
            raise ValueError(
                f"{self.data.file}: {count:,} rows of {len(self.xyz):,} voxels are more than the limit of "
                f"{MAX_SUBJECT_VALUES:,} values for a subject"
            )
        return np.full((count, len(self.xyz)), np.nan, np.float32)

    def read(self, image: Scan, X: np.ndarray, rows: np.ndarray) -> None:
        """Put an image's volumes into these rows of `X`."""
        places = self.within(image)
        for chunk in image.chunks():
            filled, rows = np.split(rows, [chunk.shape[-1]])
            with np.errstate(over="ignore"):  # beyond float32 is infinite, which counts as missing
                X[filled] = chunk[places].T


def in_mask(values: np.ndarray, file: Path) -> np.ndarray:
    """Which of a mask's values are in it."""
    sizes = np.abs(values[values != 0].astype(float))
    if not len(sizes):
        raise ValueError(f"the mask {file} is empty")
    if sizes.min() < _FAINTEST_IN_MASK * min(sizes.max(), 1):
        raise ValueError(
            f"the mask {file} has values from {sizes.min():.2g} to {sizes.max():.2g}, as after interpolation or "
            "in a probability map, so it is unclear which voxels are meant. Threshold it."
        )
    return values != 0


def indices_on(image: Scan, grid: Image, indices: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where an image has some voxels of `grid`. It must be on the same grid, but its axes may be flipped or swapped."""
    if not isinstance(image, Image):
        raise ValueError(f"{image.file} is on the surface, but {grid.file} is a volume")
    ours_to_theirs = np.linalg.solve(image.affine, grid.affine).round()
    corners = np.array(np.meshgrid(*[(0, size - 1) for size in grid.shape])).reshape(3, -1).T
    moved = apply_affine(ours_to_theirs, corners)
    drift = np.abs(apply_affine(image.affine, moved) - apply_affine(grid.affine, corners)).max()
    permutes = np.array_equal(ours_to_theirs[:3, :3] @ ours_to_theirs[:3, :3].T, np.eye(3))
    fills = not moved.min(axis=0).any() and np.array_equal(moved.max(axis=0) + 1, image.shape)
    if not (permutes and fills and drift <= _SAME_PLACE_MM):
        raise ValueError(
            f"{grid.file} is on another grid than {image.file}: {_describe(grid)} against {_describe(image)}. "
            "Resample one to the other, for example with "
            'nilearn.image.resample_to_img(mask, image, interpolation="nearest").'
        )
    return tuple(apply_affine(ours_to_theirs, indices).astype(np.int64).T)


class Mask(Features):
    """Some voxels of `data`, in an order that does not depend on how it is stored."""

    data: Image

    def __init__(self, data: Image, indices: np.ndarray) -> None:
        # Rounded, so that a voxel on the rim of a set is in it whichever way the grid is stored.
        xyz = apply_affine(data.affine, indices).round(3)
        order = np.lexsort(xyz.T[::-1])
        self.data, self._indices, self.xyz = data, indices[order], xyz[order]

    @classmethod
    def from_files(cls, files: Sequence[Path], data: Image) -> "Mask":
        """The voxels that are in all these masks."""
        counts = np.zeros(data.shape, np.int32)
        for number, file in enumerate(files, start=1):
            mask = Image(file)
            counts[indices_on(data, mask, np.argwhere(in_mask(mask.only_volume(), file)))] += 1
            if counts.max() < number:
                raise ValueError(f"the mask {file} has no voxel in common with {files[0]} and the others")
        return cls(data, np.argwhere(counts == len(files)))

    def within(self, image: Scan) -> tuple[np.ndarray, ...]:
        return indices_on(image, self.data, self._indices)

    def image(self, values: np.ndarray) -> SpatialImage:
        """One value for each voxel, and zero elsewhere."""
        volume = np.zeros(self.data.shape, np.float32)
        volume[self.within(self.data)] = values
        return as_image(volume, self.data.affine, self.data.space)

    def save(self, values: np.ndarray, stem: Path) -> None:
        self.image(values).to_filename(f"{stem}.nii.gz")


def _describe(grid: Image) -> str:
    sizes = " x ".join(f"{size:.4g}" for size in np.linalg.norm(grid.affine[:3, :3], axis=0))
    origin = ", ".join(f"{place:.5g}" for place in grid.affine[:3, 3])
    return f"{' x '.join(map(str, grid.shape))} voxels of {sizes} mm from ({origin})"


def as_image(volume: np.ndarray, affine: np.ndarray, space: int) -> SpatialImage:
    """A float32 NIfTI image in millimetres. `space` is NIfTI's code, or 0 if the space has no name."""
    image = nib.Nifti1Image(volume.astype(np.float32), affine)
    image.header.set_xyzt_units("mm")
    image.set_sform(affine, space or "aligned")
    image.set_qform(affine, space or "aligned")
    return image


def front_of_brain(xyz: np.ndarray) -> int:
    """The sign of y at the front of a brain in Talairach or MNI mm, or 0 if these places do not show it."""
    if xyz.shape[1] != 3 or not len(xyz) or np.abs(xyz).max() > _HEAD_MM or not xyz[:, 0].min() < 0:
        return 0
    return int(xyz[:, 1].min() < -_PAST_THE_FOREHEAD_MM) - int(xyz[:, 1].max() > _PAST_THE_FOREHEAD_MM)
