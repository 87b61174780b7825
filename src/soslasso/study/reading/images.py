"""Brain images: masks, volumes, atlases, and values put back on their grid."""

import contextlib
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from nibabel.filebasedimages import ImageFileError
from nibabel.filename_parser import splitext_addext
from nibabel.spatialimages import HeaderDataError, SpatialImage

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
_DAMAGE = (ImageFileError, HeaderDataError, OSError, EOFError, zlib.error, ValueError, KeyError, OverflowError)


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"{file} is damaged or is not a NIfTI image ({error})") from None


def image_format(file: Path) -> str | None:
    """The format of brain images that a file's name shows, if any."""
    suffix = splitext_addext(file.name)[1].lower()
    return next((name for name, suffixes in _SUFFIXES.items() if suffix in suffixes), None)


def _load_nifti(file: Path) -> Any:
    with file.open("rb") as stream:
        start = stream.read(_DICOM_MARK.stop)
    if not start:
        raise ValueError(f"{file} is empty")
    kind = "DICOM" if start[_DICOM_MARK] == b"DICM" else image_format(file)
    if kind == "NIfTI":  # two other formats have its suffixes
        with _reading(file):
            image = nib.load(file)
        if isinstance(image, nib.Nifti1Pair):
            return image
        kind = "CIFTI" if isinstance(image, nib.Cifti2Image) else "Analyze"
    found = f"is in {kind} format" if kind else "is not named .nii or .nii.gz"
    raise ValueError(
        f"{file} {found}, and only NIfTI images are read. Convert it, or give its values as a 'matrix' "
        "with 'coordinates'."
    )


class Image:
    """A file whose header has been read and checked. `affine` leads to millimetres."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.nifti = nifti = _load_nifti(file)
        with _reading(file):
            length_unit, time_unit = nifti.header.get_xyzt_units()
            real = nifti.get_data_dtype().kind in "iuf"
        # A header without a unit of time holds only a placeholder.
        self.seconds_apart = float(nifti.header["pixdim"][4]) * _SECONDS[time_unit] if time_unit in _SECONDS else None
        # NIfTI's code for the space that the affine leads to, and 0 if the file stores no affine.
        self.space = int(nifti.header["sform_code"] or nifti.header["qform_code"])
        self.shape, self.n_volumes = (*nifti.shape, 1, 1)[:3], math.prod(nifti.shape[3:])
        self.affine = nifti.affine * np.array([[_MILLIMETRES.get(length_unit, 1.0)]] * 3 + [[1.0]])
        if not real or min(nifti.shape, default=0) < 1 or sum(size > 1 for size in nifti.shape[3:]) > 1:
            raise ValueError(f"{file} must be a 3-D or 4-D image of real numbers; its shape is {nifti.shape}")
        if math.prod(self.shape) > MAX_GRID_VOXELS:
            raise ValueError(f"{file} has a grid of {self.shape}; the limit is {MAX_GRID_VOXELS:,} voxels")
        if not np.isfinite(self.affine).all() or np.linalg.matrix_rank(self.affine[:3, :3]) < 3:
            raise ValueError(f"{file} has no usable affine, so its voxels have no place in space")

    def chunks(self) -> Iterator[np.ndarray]:
        """The volumes, a few at a time, so that only the masked voxels ever stay in memory."""
        step = max(1, _CHUNK_VALUES // math.prod(self.shape))
        with _reading(self.file), self.nifti.file_map["image"].get_prepare_fileobj("rb") as stream:
            proxy = self.nifti.dataobj.reshape((*self.shape, self.n_volumes))
            proxy.file_like = stream
            for start in range(0, self.n_volumes, step):
                yield np.asarray(proxy[..., start : start + step])
            stream.read()  # gzip checks its sum only at the end

    def only_volume(self) -> np.ndarray:
        if self.n_volumes != 1:
            raise ValueError(f"{self.file} must hold one volume, but it has {self.n_volumes}")
        (chunk,) = self.chunks()
        return np.nan_to_num(chunk[..., 0])


class Mask:
    """A mask's voxels on the grid of some `data`, in an order that does not depend on how either is stored."""

    def __init__(self, file: Path, data: Image) -> None:
        mask = Image(file)
        volume = mask.only_volume()
        sizes = np.abs(volume[volume != 0].astype(float))
        if not len(sizes):
            raise ValueError(f"the mask {file} is empty")
        if sizes.min() < _FAINTEST_IN_MASK * min(sizes.max(), 1):
            raise ValueError(
                f"the mask {file} has values from {sizes.min():.2g} to {sizes.max():.2g}, as after interpolation or "
                "in a probability map, so it is unclear which voxels are meant. Threshold it."
            )
        self._mask, self._indices, self.data = mask, np.argwhere(volume), data
        # Rounded, so that a voxel on the rim of a set is in it whichever way the grid is stored.
        xyz = apply_affine(data.affine, np.transpose(self._within(data))).round(3)
        order = np.lexsort(xyz.T[::-1])
        self._indices, self.xyz = self._indices[order], xyz[order]

    def _within(self, image: Image) -> tuple[np.ndarray, ...]:
        """The voxels' indices in an image on the same grid, whose axes may be flipped or swapped."""
        mask = self._mask
        ours_to_theirs = np.linalg.solve(image.affine, mask.affine).round()
        corners = np.array(np.meshgrid(*[(0, size - 1) for size in mask.shape])).reshape(3, -1).T
        moved = apply_affine(ours_to_theirs, corners)
        drift = np.abs(apply_affine(image.affine, moved) - apply_affine(mask.affine, corners)).max()
        permutes = np.array_equal(ours_to_theirs[:3, :3] @ ours_to_theirs[:3, :3].T, np.eye(3))
        fills = not moved.min(axis=0).any() and np.array_equal(moved.max(axis=0) + 1, image.shape)
        if not (permutes and fills and drift <= _SAME_PLACE_MM):
            raise ValueError(
                f"{mask.file} is on another grid than {image.file}: {_describe(mask)} against {_describe(image)}. "
                "Resample one to the other, for example with "
                'nilearn.image.resample_to_img(mask, image, interpolation="nearest").'
            )
        return tuple(apply_affine(ours_to_theirs, self._indices).astype(np.int64).T)

    def blank_rows(self, count: int) -> np.ndarray:
        """Rows of NaN, with a column for each voxel."""
        if count * len(self.xyz) > MAX_SUBJECT_VALUES:
            raise ValueError(
                f"{self.data.file}: {count:,} rows of {len(self.xyz):,} voxels are more than the limit of "
                f"{MAX_SUBJECT_VALUES:,} values for a subject"
            )
        return np.full((count, len(self.xyz)), np.nan, np.float32)

    def read(self, image: Image, X: np.ndarray, rows: np.ndarray) -> None:
        """Put an image's volumes into these rows of `X`."""
        voxels = self._within(image)
        for chunk in image.chunks():
            filled, rows = np.split(rows, [chunk.shape[3]])
            with np.errstate(over="ignore"):  # beyond float32 is infinite, which counts as missing
                X[filled] = chunk[voxels].T

    def image(self, values: np.ndarray) -> SpatialImage:
        """One value for each voxel, and zero elsewhere."""
        volume = np.zeros(self.data.shape, np.float32)
        volume[self._within(self.data)] = values
        return as_image(volume, self.data.affine, self.data.space)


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


def atlas_labels(file: Path, xyz: np.ndarray) -> np.ndarray:
    """The label of the atlas voxel nearest to each point, and 0 outside the atlas."""
    atlas = Image(file)
    indices = np.rint(apply_affine(np.linalg.inv(atlas.affine), xyz)).astype(np.int64)
    inside = ((indices >= 0) & (indices < atlas.shape)).all(axis=1)
    labels = np.zeros(len(xyz))
    labels[inside] = atlas.only_volume()[tuple(indices[inside].T)]
    return labels
