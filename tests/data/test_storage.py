"""A storage of the caller's own, which is never expanded whole, against the same matrix held densely."""

import numpy as np
import pytest
from scipy import sparse

import soslasso as sl
from soslasso.data import Design, Storage, as_storage
from soslasso.penalties import MCP, SOS


class Packed(Storage):
    """Zeros and ones, eight rows to a byte."""

    def __init__(self, X):
        self.bits, self.shape, self.size = np.packbits(X.astype(bool), axis=0), X.shape, X.size

    def column(self, j):
        return np.unpackbits(self.bits[:, j], count=self.shape[0]).astype(float)

    def take(self, rows=None, features=None):
        assert features is not None, "the whole matrix was asked for"
        X = np.array([self.column(j) for j in features]).reshape(len(features), self.shape[0]).T
        return X if rows is None else X[rows]

    def design(self, weight, **options):
        return PackedDesign(self, weight, **options)


class PackedDesign(Design):
    def moments(self, weight):
        mean = np.array([weight @ self.storage.column(j) for j in range(self.n_features)])
        return mean, np.sqrt(np.abs(mean * (1 - mean)))

    def gather(self, features, starts, values, rows):
        for j, start in zip(features, starts, strict=True):
            column = self.storage.column(j)[self.rows]
            values[start : start + len(column)] = (column - self.shift[j]) * self.factor[j]

    def products(self, vectors, out):
        for j in range(self.n_features):
            out[:, j] = vectors @ self.storage.column(j) * self.factor[j]


RNG = np.random.default_rng(0)
X = (RNG.random((70, 90)) < 0.4).astype(float)
Y = X[:, :3] @ [3.0, -2.0, 2.0] + RNG.normal(size=70) / 2


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (sl.SparseRegressor(MCP(), 0.2, standardize=True), Y),
        (sl.SparseRegressorCV(n_alphas=6, relax=[0, 0.5], adaptive=1), Y),
        (sl.SparseRegressorIC(n_alphas=6), Y),
        (sl.SparseClassifierCV(SOS(np.arange(90) // 3), alphas=[0.1, 0.03], tol=1e-10), Y > 1),
        (sl.SparseClassifier(alpha=0.05), np.digitize(Y, [0, 2])),
    ],
)
def test_estimators_take_any_storage(model, y):
    model.fit(X, y)
    coef, predictions = model.coef_, model.predict(X)
    np.testing.assert_allclose(model.fit(Packed(X), y).coef_, coef, atol=1e-5)
    np.testing.assert_allclose(model.predict(Packed(X)).astype(float), predictions, atol=1e-5)


def test_paths_and_selection_take_any_storage():
    own, dense = (sl.path([storage, X[:, :5]], [Y, Y], n_alphas=8, tol=1e-10) for storage in (Packed(X), X))
    np.testing.assert_allclose(own.predict([Packed(X), X[:, :5]]), dense.predict([X, X[:, :5]]), atol=1e-4)
    own, dense = (sl.StabilitySelection(n_pairs=3, random_state=0).fit(storage, Y) for storage in (Packed(X), X))
    np.testing.assert_array_equal(own.frequencies_, dense.frequencies_)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.int8, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("features", [[], [80, 3], range(90)])
@pytest.mark.parametrize("rows", [None, [], [4, 5, 6], [9, 2, 2]])
def test_products_with_some_rows_and_columns(form, features, rows):
    features, rows = np.array(features, int), rows if rows is None else np.array(rows, int)
    weights = RNG.normal(size=(len(features), 2))
    expected = (X if rows is None else X[rows])[:, features] @ weights
    np.testing.assert_allclose(as_storage(form(X)).product(features, weights, rows), expected, atol=1e-12)
