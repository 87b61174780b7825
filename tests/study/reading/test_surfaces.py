import nibabel as nib
import numpy as np
import pytest
from nibabel.gifti import GiftiDataArray, GiftiImage, GiftiMetaData

from benchmarks.study_files import folded_sheet, write_gifti, write_mesh
from soslasso.study.reading.meshes import MeshMask, read_mesh
from soslasso.study.reading.scans import write_image
from soslasso.study.reading.surfaces import CORTEX, Cifti, Hemispheres, open_image, write_values
from tests.damage import count_refusals
from tests.study.reading.cortex import FACES, MESH, MODEL_XYZ, MODELS, POINTS, XYZ, N, write_cifti
from tests.study.reading.scanner import VOXELS, write_table


def by_place(xyz, X):
    return dict(zip(map(tuple, xyz.tolist()), X.T.tolist(), strict=True))


def test_gifti_gives_the_vertices_that_hold_data_and_gets_its_map_back(cortex):
    cortex.X["b"][:, :5], cortex.X["b"][:, 5:10] = 0, np.nan
    write_gifti(cortex.folder / "b_left.func.gii", cortex.X["b"][:, :N])
    subject = cortex.check().subjects[1]
    np.testing.assert_array_equal(subject.X, cortex.X["b"][:, 10:])
    np.testing.assert_array_equal(subject.xyz, XYZ[10:])
    write_image(subject, subject.X[3], cortex.folder, "map")
    left, right = (nib.load(cortex.folder / f"b_map_hemi-{side}.func.gii") for side in "LR")
    np.testing.assert_array_equal(np.r_[left.agg_data(), right.agg_data()], np.nan_to_num(cortex.X["b"][3]))
    assert right.meta["AnatomicalStructurePrimary"] == "CortexRight"


def test_cifti_gives_vertices_and_voxels_and_gets_its_map_back(cortex):
    subject = cortex.check(cifti=True).subjects[0]
    assert by_place(subject.xyz, subject.X) == by_place(MODEL_XYZ, cortex.grey["a"])
    write_image(subject, subject.X[3], cortex.folder, "map")
    written = nib.load(cortex.folder / "a_map.dscalar.nii")
    assert written.header.get_axis(1) == MODELS and written.nifti_header["intent_code"] == 3006
    np.testing.assert_array_equal(written.get_fdata()[0], cortex.grey["a"][3])


def test_freesurfer_files_and_one_hemisphere_are_read(cortex):
    nib.freesurfer.write_geometry(cortex.folder / "lh.mid", POINTS, FACES)
    nib.MGHImage(cortex.X["a"][:, :N].T[:, None, None], np.eye(4)).to_filename(cortex.folder / "lh.a.mgh")
    GiftiImage(darrays=[GiftiDataArray(cortex.X["b"][:, :N].T)]).to_filename(cortex.folder / "lh.b.gii")
    plan = cortex.check(files={"left": "lh.{subject}.*", "right": None}, mesh={"left": "lh.mid"})
    for subject in plan.subjects:
        np.testing.assert_array_equal(subject.X, cortex.X[subject.id][:, :N])
        np.testing.assert_array_equal(subject.xyz, POINTS)


def test_a_mask_is_a_file_for_each_hemisphere_or_cifti(cortex):
    for side, step in (("L", 2), ("R", 3)):
        write_gifti(cortex.folder / f"mask.{side}.shape.gii", np.arange(N)[None] % step == 0)
    kept = np.r_[0:N:2, N : 2 * N : 3]
    np.testing.assert_array_equal(
        cortex.check(files={"mask": "mask.?.shape.gii"}).subjects[0].X, cortex.X["a"][:, kept]
    )
    write_cifti(cortex.folder / "mask.dscalar.nii", [MODELS.volume_mask])
    subject = cortex.check(True, {"mask": "mask.dscalar.nii"}).subjects[0]
    assert by_place(subject.xyz, subject.X) == by_place(MODEL_XYZ[-72:], cortex.grey["a"][:, -72:])


def test_a_cohorts_hemispheres_are_paired_by_name(cortex):
    people = [f"sub-{number}" for number in range(12)]
    write_table(cortex.folder / "people.tsv", {"participant_id": people[::-1], "label": ["face", "house"] * 6})
    for person, row in zip(people, cortex.X["a"], strict=True):
        for side, values in zip(("lh", "rh"), np.split(row, 2), strict=True):
            write_gifti(cortex.folder / f"{side}.{person}.gii", values[None])
    for who in ("{participant_id}", "*"):
        files = {"id": "all", "left": f"lh.{who}.gii", "right": f"rh.{who}.gii", "samples": "people.tsv"}
        np.testing.assert_array_equal(cortex.check(files=files, runs=None).subjects[0].X, cortex.X["a"][::-1])
    (cortex.folder / "rh.sub-3.gii").rename(cortex.folder / "rh.sub-12.gii")
    with pytest.raises(ValueError, match=r"rh\.sub-12\.gii has no file for the other hemisphere"):
        cortex.check(files=files, runs=None)


def test_runs_on_the_surface_give_the_estimates_of_the_same_series_in_a_volume(scanner):
    scanner.write_runs()
    expected, folder = scanner.X(), scanner.folder
    write_mesh(folder / "mesh.gii", *folded_sheet(8, 6))
    models = nib.cifti2.BrainModelAxis.from_surface(np.arange(VOXELS), VOXELS, "CortexLeft")
    for run in (1, 2, 3):
        series = nib.load(scanner.file(run, "bold.nii")).get_fdata().reshape(VOXELS, -1).T
        write_cifti(scanner.file(run, "bold.dtseries.nii"), series, models, nib.cifti2.SeriesAxis(0, 2, 90))
        write_gifti(scanner.file(run, "hemi-L_bold.func.gii"), series)
    gifti, mesh = {"images": None, "left": "*/*/*.func.gii", "mask": None}, {"left": "mesh.gii"}
    np.testing.assert_array_equal(scanner.X({"images": "*/*/*.dtseries.nii", "mask": None}, mesh=mesh), expected)
    with pytest.raises(ValueError, match="Set tr"):
        scanner.X(gifti, mesh=mesh)
    scanner.sidecar("task-look_bold.json", RepetitionTime=2)
    np.testing.assert_array_equal(scanner.X(gifti, mesh=mesh), expected)


def test_what_does_not_fit_the_mesh_is_refused_with_its_subject_and_file(cortex):
    def refused(pattern, *arguments, **settings):
        with pytest.raises(ValueError, match=pattern):
            cortex.check(*arguments, **settings)

    folder = cortex.folder
    refused(r"Subject a: .*a_left\.func\.gii is on the surface, so the study needs a mesh", mesh=None)
    refused(r"Subject a: .*a_right\.func\.gii has the right cortex, but 'mesh'", mesh={"left": "left.surf.gii"})
    refused(r"Subject a: .*a\.dscalar\.nii has 288 vertices .* fsaverage5 has 10,242", True, mesh="fsaverage5")
    refused(r"Subject a: .*left\.surf\.gii holds a mesh", files={"id": "a", "left": "left.surf.gii"})
    refused("take no shape", model={"sets": {"shape": "cube"}})
    refused("'voxel_size' cannot apply", maps={"voxel_size": 2})
    inflated = nib.load(folder / "left.surf.gii")
    inflated.darrays[0].meta["GeometricType"] = "Inflated"
    inflated.to_filename(folder / "round.gii")
    refused(r"round\.gii is inflated", mesh=MESH | {"left": "round.gii"})
    write_gifti(folder / "b_right.func.gii", np.ones((12, N + 1)))
    refused(r"Subject b: .*b_right\.func\.gii has 289 vertices .* but the mesh .*right\.surf\.gii has 288")
    write_gifti(folder / "b_right.func.gii", np.ones((11, N)))
    refused(r"Subject b: .*b_left\.func\.gii has 12 volumes, but .*b_right\.func\.gii has 11")
    swapped = nib.load(folder / "a_left.func.gii")
    swapped.meta = GiftiMetaData(AnatomicalStructurePrimary="CortexRight")
    swapped.to_filename(folder / "a_left.func.gii")
    refused(r"Subject a: .*a_left\.func\.gii is of the right hemisphere, but is given for the left")
    parcels = nib.cifti2.ParcelsAxis.from_brain_models([("all", MODELS)])
    write_cifti(folder / "a.dscalar.nii", np.ones((12, 1)), parcels)
    refused(r"Subject a: .*a\.dscalar\.nii is not a dense CIFTI", True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a_left.func.gii", "left.surf.gii", "a.dscalar.nii"])
def test_any_damage_is_read_or_refused(cortex, name):
    def read(file):
        if "surf" in name:
            return read_mesh(file, "left")
        image = Hemispheres({"left": file}) if "func" in name else open_image(file)
        mask = MeshMask(image, meshes) if isinstance(image, Hemispheres | Cifti) else None
        return mask and mask.read(image, mask.blank_rows(image.n_volumes), np.arange(image.n_volumes))

    meshes = {CORTEX[side]: read_mesh(cortex.folder / file, side) for side, file in MESH.items()}
    write_cifti(cortex.folder / "a.dscalar.nii", np.ones((1, len(MODELS))))
    assert count_refusals(read, cortex.folder / name, 60) > 10


def test_a_cifti_map_has_the_bytes_that_nibabel_would_write(tmp_path):
    values = np.arange(len(MODELS))
    theirs = nib.Cifti2Image(np.float32([values]), (nib.cifti2.ScalarAxis(["R&D"]), MODELS))
    theirs.nifti_header.set_intent("ConnDenseScalar")
    theirs.to_filename(file := tmp_path / "theirs.dscalar.nii")
    write_values(Cifti(file).structures, values, tmp_path / "R&D", is_cifti=True)
    assert (tmp_path / "R&D.dscalar.nii").read_bytes() == file.read_bytes()


def test_published_cifti_and_meshes(shared, tmp_path):
    folder = shared / "data/more/surface"
    meshes = {name: read_mesh(folder / f"s02.{name[7]}.pial.32k.surf.gii", side) for side, name in CORTEX.items()}
    series = Cifti(file := folder / "Conte69.MyelinAndCorrThickness.32k_fs_LR.dtseries.nii")
    mask = MeshMask(series, meshes)
    mask.read(series, X := mask.blank_rows(2), np.arange(2))
    np.testing.assert_array_equal(X, nib.load(file).get_fdata())
    standard = MeshMask(Cifti(folder / "ones.dscalar.nii"), meshes)
    assert (len(np.unique(standard.xyz, axis=0)), len(standard.structures)) == (91_282, 21)
    assert Hemispheres({"left": folder / "s02.L.sulc.32k.shape.gii"}).only_volume().shape == (32_492,)


def test_a_volume_among_surfaces_is_refused(cortex):
    nib.Nifti1Image(cortex.X["b"].T.reshape(8, 8, 9, 12), np.eye(4)).to_filename(cortex.folder / "b.dscalar.nii")
    with pytest.raises(ValueError, match=r"Subject b: .*b\.dscalar\.nii is a volume"):
        cortex.check(True)
