import numpy as np
import pytest
from scipy import sparse

from soslasso import Sets, path
from soslasso.penalties import SOS
from soslasso.solvers import basis_pursuit
from tests.reference import Case
from tests.solvers.optimality import assert_path_is_optimal
from tests.solvers.test_hard_cases import assert_meets_optimality_conditions


@pytest.fixture
def load(shared):
    return lambda name: np.load(shared / "data" / "regression" / f"{name}.npz")


@pytest.mark.parametrize(
    ("ratio", "largest", "objective"),
    [(0.1, 1.04898333, 1.056146), (0.5, 0.46526220, 0.958208), (0.9, 0.35537041, 0.965981), (0.999999, None, None)],
)
def test_nine_subjects(shared, ratio, largest, objective):
    study = np.load(shared / "data" / "fmri" / "jlp.npz")
    Xs, xyz, labels = ([study[f"{subject}_{key}"] for subject in study["subjects"]] for key in ("X", "xyz", "label"))
    penalty = SOS(Sets.from_coordinates(xyz, diameter=18, overlap=9), ratio)
    case = Case(Xs, [own == 1 for own in labels], "logistic", penalty, {"standardize": True})
    fit = case.fit(n_alphas=30, alpha_min_ratio=0.03)
    assert_path_is_optimal(case, fit, every=5)
    assert (fit.gap <= 1e-6 * fit.objective).all()
    if largest:
        assert fit.alphas[0] == pytest.approx(largest, abs=1e-8)
        assert fit.objective[-1] == pytest.approx(objective, abs=1e-6)
    scales = np.concatenate([X.std(axis=0, dtype=float) for X in Xs])
    value = penalty.value(fit.coef[[-1]].toarray()[0] * scales, fit.alphas[-1])
    assert fit.training_loss[-1] + value == pytest.approx(fit.objective[-1], rel=1e-6)


@pytest.mark.parametrize("ratio", [0, 0.5, 0.99])
@pytest.mark.parametrize("standardize", [True, False])
def test_overlapping_gene_sets(load, ratio, standardize):
    genes = load("p53_pathways")
    sets = Sets.from_lists(np.split(genes["set_indices"], genes["set_indptr"][1:-1]), n_features=4301)
    case = Case([genes["X"]], [genes["y"]], "logistic", SOS(sets, ratio), {"standardize": standardize})
    assert_path_is_optimal(case, case.fit(), every=10)


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_many_rank_deficient_tasks(load, ratio):
    school = dict(load("school"))
    Xs, ys = ([school[key][school["task"] == task] for task in range(139)] for key in "Xy")
    case = Case(Xs, ys, "squared", SOS(np.arange(27), ratio))
    assert_path_is_optimal(case, case.fit(), every=20)


def test_genotypes_with_duplicate_columns(load):
    mice = dict(load("mice"))
    fit = path(mice["X"], mice["y"], n_alphas=30)
    assert fit.converged.all()
    assert_meets_optimality_conditions(mice["X"], mice["y"], fit)


@pytest.mark.parametrize("loss", ["squared", "logistic", "multinomial"])
def test_sparse_text(load, loss):
    text = load("reuters_r8")
    X = sparse.csr_array(
        (np.log1p(text["X_data"], dtype=float), text["X_indices"], text["X_indptr"]), shape=text["X_shape"]
    )
    y = text["y"] if loss == "multinomial" else text["y"] == np.bincount(text["y"]).argmax()
    assert path(X, y, loss=loss).converged.all()


@pytest.mark.parametrize("max_rss", [0, 1e-27, 1e-12])
def test_basis_pursuit_interpolates_expression_data(load, max_rss):
    X, y = (load("riboflavin")[key] for key in "Xy")
    fit = basis_pursuit(X, y, max_rss, standardize=True)
    assert fit.converged[0] and fit.coef.nnz == 70
    assert np.sum((fit.predict(X)[:, 0] - y) ** 2) == pytest.approx(max_rss, abs=1e-15)
