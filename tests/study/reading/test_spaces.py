import pickle

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.contour import ContourSet
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from benchmarks.study_files import mesh_study
from soslasso.study.drawing.cortex import CortexPictures
from soslasso.study.drawing.volumes import brain_figure, mni_template
from soslasso.study.reading.describing import input_figures
from soslasso.study.spaces import parts
from soslasso.study.spaces.anatomy import find_anatomy
from soslasso.study.spaces.spreading import Spreader
from tests.study.lab import AFFINE, IMAGES, SHAPE
from tests.study.reading.cortex import FACES, MODEL_XYZ, MODELS, POINTS, XYZ, N, write_cifti
from tests.study.reading.scanner import write_table

VERTEX, FACING = 5 * 12 + 6, 18 * 12 + 6  # 2 mm apart, on the two banks of a fold


def at(cell, size=2 * N):
    return np.arange(size) == cell


@pytest.mark.parametrize("most_pairs", [2**24, 8000])
def test_smoothing_on_a_mesh_has_its_width_and_stays_on_its_bank(cortex, monkeypatch, most_pairs):
    monkeypatch.setattr(parts, "_MOST_PAIRS", most_pairs)
    space = pickle.loads(pickle.dumps(cortex.check().work.space))
    smooth, near = space.smooth(0, 3.0 * at(VERTEX))
    offsets = XYZ - XYZ[VERTEX]
    assert smooth.sum() == pytest.approx(3) and smooth[FACING] == 0 and not smooth[N:].any()
    np.testing.assert_allclose(2.355 * np.sqrt(smooth @ offsets[:, 1:] ** 2 / 3), 9, rtol=0.07)
    # Two of the diagonals are sides, and the other two cross a pair of triangles.
    np.testing.assert_array_equal(near, (offsets[:, 0] == 0) & (np.linalg.norm(offsets, axis=1) <= 4.5))
    values = cortex.X["a"][0]
    one_by_one = sum(space.smooth(0, values * (np.arange(2 * N) % 8 == part))[0] for part in range(8))
    np.testing.assert_allclose(space.smooth(0, values)[0], one_by_one, atol=1e-6)


def test_nothing_passes_between_banks_hemispheres_or_structures(cortex):
    plan = cortex.check(cifti=True)
    space, xyz = plan.work.space, plan.subjects[0].xyz
    structure = MODELS.name[cdist(xyz, MODEL_XYZ).argmin(axis=1)]
    ((sets, _),) = plan.work.sets.values()
    assert all(len(set(np.tile(structure, 2)[members])) == 1 and members[-1] >= len(xyz) for members in sets)
    smooth, near = space.smooth(1, 1.0 * (left := structure == "CIFTI_STRUCTURE_THALAMUS_LEFT"))
    assert smooth[left].sum() == pytest.approx(36) and not smooth[~left].any() and not near[~left].any()
    chosen = np.isin(np.arange(len(xyz)), np.array([VERTEX, VERTEX + 1, FACING]) - 10) | (
        np.char.find(structure, "THALAMUS") > 0
    )
    clusters = space.clusters(chosen)
    found = pd.DataFrame(space.describe_clusters(clusters, np.unique(clusters, return_index=True)[1][1:]))
    assert found.structure.tolist() == ["left cortex", "left cortex", "left thalamus", "right thalamus"]
    assert found.vertex.tolist() == [VERTEX, FACING, None, None]
    assert found.size_mm2.tolist()[:2] == [18, 9] and found.size_mm3.tolist()[2:] == [288, 288]
    np.testing.assert_array_equal(found[["x", "y", "z"]][:2], XYZ[[VERTEX, FACING]])
    space.write(cortex.folder, {"x": space.places(np.arange(len(xyz)))[:, 0]}, chosen)
    written = nib.load(cortex.folder / "group_x.dscalar.nii")
    models, x = written.header.get_axis(1), written.get_fdata()[0]
    assert models == MODELS
    np.testing.assert_array_equal(x < 0, np.char.endswith(models.name, "LEFT"))
    np.testing.assert_array_equal(x[models.volume_mask], 7 - 2 * models.voxel[models.volume_mask, 0])


def test_spreading_along_axes_is_the_sum_of_gaussians():
    places = np.argwhere(np.ones((6, 5, 4))) * 0.7 + 2.2
    values, cells = np.random.default_rng(0).normal(size=len(places)), np.argwhere(np.ones((9, 8, 7)))
    spreader, distances = Spreader(places, (9, 8, 7), 1.3), cdist(cells, places)
    gaussians = np.exp(-(distances**2) / (2 * 1.3**2))
    for own in (values, values * at(17, len(places))):
        np.testing.assert_allclose(spreader.spread(own).ravel(), gaussians / gaussians.sum(axis=0) @ own, atol=1e-6)
    np.testing.assert_array_equal(
        spreader.near(values > 1, 1.55).ravel(), (distances[:, values > 1] <= 1.55).any(axis=1)
    )


def test_an_atlas_on_the_surface_names_clusters_and_keeps_hemispheres_apart(cortex):
    labels, colours = np.digitize(np.arange(N), [10, 144]), np.array([[1, 2, 3, 0], [4, 5, 6, 0], [7, 8, 9, 0]])
    for side in ("lh", "rh"):
        nib.freesurfer.write_annot(cortex.folder / f"{side}.aparc.annot", labels, colours, ["unknown", "front", "back"])
    table = {0: ("???", (0, 0, 0, 0)), 1: ("front", (1, 0, 0, 1)), 2: ("back", (0, 1, 0, 1))}
    rows = [np.where(MODELS.surface_mask, labels[MODELS.vertex], 0)]
    write_cifti(cortex.folder / "aparc.dlabel.nii", rows, axis=nib.cifti2.LabelAxis(["aparc"], [table]))
    for atlas in ("?h.aparc.annot", "aparc.dlabel.nii"):
        work = cortex.check(maps={"atlas": atlas}, model={"sets": {"atlas": atlas}}).work
        peaks = np.array([0, 9, VERTEX, N + FACING])
        clusters = work.space.clusters(np.isin(np.arange(2 * N), [*peaks, 10]))
        assert work.space.describe_clusters(clusters, peaks)["region"].tolist() == ["", "front", "front", "back"]
        assert next(iter(work.sets.values())).sets.sizes.tolist() == [268, 268, 288, 288] + [1] * 40


def test_an_atlas_in_a_volume_names_clusters_from_its_table(lab):
    regions = np.broadcast_to(np.array([7, 7, 0, 21, 21], np.int16)[:, None, None], SHAPE)
    nib.Nifti1Image(regions, AFFINE).to_filename(lab.folder / "atlas_dseg.nii.gz")

    def names(**maps):
        space = lab.check(IMAGES, maps={"atlas": "atlas_dseg.nii.gz"} | maps).work.space
        peaks = cdist([[-6, 15, 6], [6, 15, 6]], space.places(np.arange(np.prod(space.shape)))).argmin(axis=1)
        clusters = space.clusters(np.isin(np.arange(np.prod(space.shape)), peaks).reshape(space.shape))
        return space.describe_clusters(clusters, peaks)["region"].tolist()

    assert names() == ["region 7", "region 21"]
    write_table(lab.folder / "atlas_dseg.tsv", {"index": [21, 7], "name": ["Right", "Left"]})
    assert names() == ["Left", "Right"]
    write_table(lab.folder / "short.csv", {"ID": [7], "Label": ["Left"]}, sep=";")
    with pytest.raises(ValueError, match=r"region 21, which .*short\.csv does not list"):
        names(atlas_labels="short.csv")


def named(lab, *spaces, code="aligned", **settings):
    study = lab.study(IMAGES, subject={"images": "sub-{subject}_*.nii"}, **settings)
    for old in lab.folder.glob("sub-*"):
        old.unlink()
    for name, space in zip(lab.X, spaces, strict=True):
        image = nib.load(lab.folder / f"{name}.nii.gz")
        image.set_sform(AFFINE, code)
        image.to_filename(lab.folder / f"sub-{name}_{f'space-{space}_' * bool(space)}betas.nii")
    return study.check()


def test_the_template_is_used_only_where_the_space_is_known(lab):
    def on_template(*spaces, **options):
        return find_anatomy(named(lab, *spaces, **options).subjects, None) is not None

    assert on_template("", "", code="mni") and on_template("MNI152NLin6Asym", "MNI152NLin6Asym")
    assert not on_template("", "") and not on_template("MNIInfant", "MNIInfant", code="mni")
    with pytest.raises(ValueError, match=r"is in the space MNI152, but .* is in MNIInfant"):
        named(lab, "MNIInfant", "MNIInfant", maps={"anatomy": "MNI152"})
    nib.Nifti1Image(np.ones(SHAPE), AFFINE + 100 * np.eye(4, k=3)).to_filename(lab.folder / "T1.nii")
    with pytest.raises(ValueError, match=r"only 0% of the features .* anatomy .*T1\.nii"):
        lab.check(IMAGES, maps={"anatomy": "T1.nii"})


def test_spaces_whose_names_differ_are_not_pooled(lab):
    with pytest.raises(
        ValueError, match=r"Subject s2: .*sub-s2_space-T1w_betas\.nii is in the space T1w, but subject s1"
    ):
        named(lab, "MNI152NLin6Asym", "T1w")
    with pytest.raises(ValueError, match=r"Subject s2: .*is in its own space"):
        named(lab, "T1w", "T1w")
    assert named(lab, "T1w", "T1w", model={"penalty": "lasso"}).work.space is None


def red_spots(figure):
    """Where a figure is dark red, left of its colour bar, as shares of its width and of its height from the top."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba()).astype(int)
    spots = np.argwhere((pixels[..., 0] > 100) & (pixels[..., 1] < 40))[:, ::-1] / pixels.shape[1::-1]
    return spots[spots[:, 0] < 0.895]


def test_evidence_on_a_mesh_is_found_on_the_bank_that_holds_it(tmp_path):
    rng, subjects = np.random.default_rng(0), {}
    for name in "abcdef":
        y = rng.permuted(np.tile([0, 1] * 6, (3, 1)), axis=1).ravel()
        X = rng.normal(size=(36, 2 * N))
        X[:, VERTEX + rng.choice([0, 1, 12])] += 3 * y * rng.choice([-1, 1])
        subjects[name] = X, {"label": y, "run": np.repeat([1, 2, 3], 12)}
    model = {"l1_ratio": 0.5, "n_alphas": 4, "alpha_min_ratio": 0.3}
    (found,) = (
        mesh_study(tmp_path, (POINTS, FACES), subjects, runs="run", model=model).run(jobs=1).evidence.itertuples()
    )
    assert found.structure == "left cortex" and found.vertex in (VERTEX, VERTEX + 1, VERTEX + 12)


def test_a_cluster_is_drawn_only_on_its_own_side_and_slices_of_the_template():
    covered, cluster = np.ones((12, 8, 16), bool), np.zeros((12, 8, 16), bool)
    cluster[3:6, 2:5, 9:12] = True
    affine = nib.affines.from_matvec(3 * np.eye(3), [15, -20, -30])  # wholly on the right
    figure = brain_figure(1.0 * cluster, covered, cluster, affine, mni_template(), True, "evidence")
    x, y = red_spots(figure).T
    # The glass brain's views are from the left, behind, the right and above.
    assert x[y < 0.5].min() > 0.36 and ((x[y < 0.5] > 0.46) & (x[y < 0.5] < 0.68)).any()
    outlines = [own for ax in figure.axes for own in ax.collections if isinstance(own, ContourSet)]
    assert sum(len(own.get_paths()[0]) > 0 for own in outlines) == 3 + 1


def test_a_given_anatomy_and_the_masks_are_drawn(lab):
    plan = lab.check(IMAGES, maps={"anatomy": "mask.nii.gz"})
    values, covered = plan.work.space.smooth(0, 1.0 * at(7, 60))
    figure = plan.work.space.draw_group(values, covered, covered, "evidence")
    assert {"x=-9", "y=18", "z=6"} <= {text.get_text() for ax in figure.axes for text in ax.texts}
    assert [ax.get_title() for ax in input_figures(plan.subjects, plan.work.settings)["mask_check"][0].axes] == [
        "s1",
        "s2",
    ]


def test_a_hemisphere_is_drawn_from_the_side_that_shows_a_vertex():
    heights, turns = np.linspace(-0.99, 0.99, 200), 2.4 * np.arange(200)
    ball = np.column_stack([np.sqrt(1 - heights**2) * np.cos(turns), np.sqrt(1 - heights**2) * np.sin(turns), heights])
    pictures, faces, vertices = CortexPictures(400), ConvexHull(ball).simplices, np.arange(200)
    for side, cells in (("left", vertices), ("right", 200 + vertices)):
        pictures.add_hemisphere("ball", side, ball, faces, vertices, cells)
    values = np.r_[np.zeros(200), ball @ [0.7, 0.4, 0.59] > 0.95]  # on the right, outside, in front and above
    x, y = red_spots(pictures.figure(values, np.ones(400, bool), values > 1, "evidence")).T
    assert 0.15 < x.min() < x.max() < 0.3 and 0.5 < y.min() < y.max() < 0.78
