import numpy as np
import pytest
from scipy.io import loadmat
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA, KernelPCA

from soslasso.study.schema import TablesSection
from soslasso.study.similarity import embed, read_similarity

POINTS = np.random.default_rng(0).normal(size=(12, 4)) * [4, 3, 2, 1]
PRODUCTS, DISTANCES = POINTS @ POINTS.T, squareform(pdist(POINTS))
ANIMALS = np.array([[1, 0.5, 0.25], [0.5, 1, 0.1], [0.25, 0.1, 1]])


def test_similarities_are_factored_at_the_least_rank_that_reaches_the_residual():
    np.testing.assert_allclose(pdist(embed(PRODUCTS, rank=4).coordinates), pdist(POINTS))
    two = embed(PRODUCTS, rank=2)
    missed = PRODUCTS - two.coordinates @ two.coordinates.T
    assert two.residual == pytest.approx(np.linalg.norm(missed) / np.linalg.norm(PRODUCTS))
    assert embed(PRODUCTS, residual=two.residual * 1.001).coordinates.shape == (12, 2)
    assert embed(PRODUCTS, residual=two.residual * 0.999).coordinates.shape == (12, 3)
    unit = embed(PRODUCTS, rank=2, scale=False).coordinates
    np.testing.assert_allclose(unit, two.coordinates / np.linalg.norm(two.coordinates, axis=0))


def test_distances_give_principal_components_whatever_the_order_of_the_items():
    found = embed(DISTANCES, kind="distance", rank=3).coordinates
    np.testing.assert_allclose(abs(found), abs(PCA(3).fit_transform(POINTS)))
    np.testing.assert_allclose(embed(DISTANCES[::-1, ::-1], kind="distance", rank=3).coordinates[::-1], found)


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        (POINTS, {"rank": 1}, r"square.*\(12, 4\)"),
        (np.triu(PRODUCTS), {"rank": 1}, "symmetric, but row"),
        (np.where(np.eye(12), np.nan, PRODUCTS), {"rank": 1}, "finite, but row 1, column 1 is nan"),
        (DISTANCES, {"rank": 1}, "semidefinite.*are these distances"),
        (1 - np.eye(500), {"rank": 1}, "semidefinite"),
        (PRODUCTS, {"rank": 1, "kind": "distance"}, "Are these similarities"),
        (-DISTANCES, {"rank": 1, "kind": "distance"}, "cannot be negative"),
        (DISTANCES**2, {"residual": 1e-3, "kind": "distance"}, "the least is"),
        (PRODUCTS, {"rank": 5}, "matrix's 4 dimensions"),
        (PRODUCTS, {"rank": 1.5}, "whole number"),
        (PRODUCTS, {"residual": 2}, "at most 1"),
        (PRODUCTS, {}, "either rank or residual"),
        (0 * PRODUCTS, {"rank": 1}, "0 throughout"),
    ],
)
def test_a_matrix_that_cannot_be_embedded_is_refused_with_the_cause(matrix, options, cause):
    with pytest.raises(ValueError, match=cause):
        embed(matrix, **options)


def read(folder, text):
    (folder / "s.csv").write_text(text.replace(" ", "\n"))
    return read_similarity(folder / "s.csv", None, TablesSection())


@pytest.mark.filterwarnings("ignore:Every row has one more cell")
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",cat,dog,eel cat,1,.5,.25 dog,.5,1,.1 eel,.25,.1,1", ["cat", "dog", "eel"]),
        ("item,cat,dog,eel Eel,.25,.1,1 cat,1,.5,.25 dog,.5,1,.1", ["cat", "dog", "eel"]),
        ("cat,dog,eel cat,1,.5,.25 dog,.5,1,.1 eel,.25,.1,1", ["cat", "dog", "eel"]),
        ("cat,dog,eel,item 1,.5,.25,cat .5,1,.1,dog .25,.1,1,eel", ["cat", "dog", "eel"]),
        ("cat,dog,eel 1,.5,.25 .5,1,.1 .25,.1,1", ["cat", "dog", "eel"]),
        (",cat,dog,eel cat,1,.5,.25 dog,,1,.1 eel,,,1", ["cat", "dog", "eel"]),
        (",7,8,9 9,.25,.1,1 7,1,.5,.25 8,.5,1,.1", ["7", "8", "9"]),
        ("1,.5,.25 .5,1,.1 .25,.1,1", None),
    ],
)
def test_tables_are_read_however_they_name_their_items(tmp_path, text, names):
    matrix, found = read(tmp_path, text)
    np.testing.assert_array_equal(matrix, ANIMALS)
    assert found == names


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (",cat,dog cat,1,.5 fox,.5,1", "no row for 'dog', and no column for 'fox'"),
        (",cat,dog cat,1,.5 cat,.5,1", "several rows name the same item"),
        (",cat,dog,eel cat,1,.5,.25 dog,.5,1,.1", "2 rows and 3 columns"),
        (",cat,dog cat,1, dog,,1", "no value for 'cat' with 'dog'"),
    ],
)
def test_a_table_whose_rows_and_columns_differ_is_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


def test_dilkinas_norms(shared):
    matrix, names = read_similarity(shared / "data/more/similarity/dilkina_norms.mat", None, TablesSection())
    assert names is None
    np.testing.assert_allclose(embed(matrix, rank=1).eigenvalues[:4], [21.7215, 5.8060, 5.5764, 3.5738], atol=5e-5)
    residuals = [embed(matrix, rank=rank).residual for rank in (1, 2, 3)]
    np.testing.assert_allclose(residuals, [0.5097, 0.4549, 0.3977], atol=5e-5)
    assert [embed(matrix, residual=tau).coordinates.shape[1] for tau in (0.3, 0.2, 0.1)] == [8, 17, 37]


@pytest.mark.parametrize(("file", "variable"), [("92_behavRDMs.mat", "rdms_behav_92"), ("92_brainRDMs.mat", "RDMs")])
def test_the_dissimilarities_of_92_images(shared, file, variable):
    for distances in loadmat(shared / "data/more/similarity" / file)[variable]["RDM"].ravel():
        expected = KernelPCA(3, kernel="precomputed", eigen_solver="dense").fit_transform(distances**2 / -2)
        np.testing.assert_allclose(abs(embed(distances, kind="distance", rank=3).coordinates), abs(expected), atol=1e-6)
        with pytest.raises(ValueError, match="are these distances"):
            embed(distances, rank=3)
