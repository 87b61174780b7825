"""What the arguments mean, and inputs of every form."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from soslasso import Sets, path
from soslasso.penalties import L1, L1L2, MCP, SOS, Group
from tests.reference import LOSSES, STORAGES, random_case
from tests.solvers.test_answers import data, dense

PENALTIES = [L1(), L1L2(0.5), Group(np.arange(20) // 4), SOS(np.arange(20) // 4), MCP()]


@pytest.mark.parametrize("penalty", PENALTIES)
def test_an_overwhelming_penalty_leaves_the_log_odds(penalty):
    fit = path(data(10, 20)[0], ["yes"] * 7 + ["no"] * 3, penalty, "logistic", alphas=[1e6])
    assert fit.coef.nnz == 0 and fit.intercept[0] == pytest.approx(np.log(7 / 3))
    assert fit.classes.tolist() == ["no", "yes"]


def test_set_weights():
    (X, y), labels = data(40, 14), np.repeat([0, 1, 2], [1, 4, 9])
    fits = [path(X, y, penalty, alphas=[0.05]) for penalty in (Group(labels), SOS(labels, 0, set_weights=[1, 2, 3]))]
    np.testing.assert_allclose(dense(fits[0]), dense(fits[1]), atol=1e-9)
    singles, lasso = path(X, y, Group(np.arange(14)), alphas=[0.05]), path(X, y, alphas=[0.05])
    np.testing.assert_allclose(dense(singles), dense(lasso), atol=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("ratio", [0, 0.5])
def test_a_set_of_weight_zero_keeps_only_the_l1_term(ratio):
    case = random_case(6, "squared", "sos", weighted=True)
    case.penalty.l1_ratio, case.penalty.set_weights[:2] = ratio, 0
    fit = case.fit(fractions=[0.2])
    assert fit.objective[0] == pytest.approx(case.optimum(fit.alphas[0]), rel=1e-6)


def test_overlap_equals_a_group_lasso_on_copied_columns():
    X, y = data(30, 5)
    fit = path(X, y, Group(Sets.from_lists([[0, 1, 2], [2, 3, 4]], n_features=5)), alphas=[0.05])
    w = dense(path(X[:, [0, 1, 2, 2, 3, 4]], y, Group([0, 0, 0, 1, 1, 1]), alphas=[0.05]))[0]
    np.testing.assert_allclose(dense(fit)[0], [w[0], w[1], w[2] + w[3], w[4], w[5]], atol=1e-5)


def test_sets_and_weights_for_one_task_span_all_tasks_and_classes():
    Xs, ys = zip(*(data(30, 6, loss="multinomial", seed=seed) for seed in (0, 1)), strict=True)
    labels, d = np.arange(6) // 2, np.arange(1, 7) / 3
    short, full = (path(Xs, ys, Group(np.tile(labels, k), np.tile(d, k)), "multinomial", n_alphas=4) for k in (1, 6))
    np.testing.assert_allclose(short.objective, full.objective, rtol=1e-9)
    assert short.intercept.shape == (4, 2, 3) and short.predict(Xs)[1].shape == (30, 4, 3)
    assert short.active_sets(0).size == 0 < short.active_sets().size


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("penalty", PENALTIES[:4])
@pytest.mark.parametrize("storage", ["dense", "csr"])
def test_whole_weights_equal_repeated_rows(loss, penalty, storage):
    (X, y), counts = data(40, 20, loss=loss), np.random.default_rng(0).integers(5, size=40)
    options, store = {"standardize": True, "n_alphas": 5, "alpha_min_ratio": 0.05, "tol": 1e-11}, STORAGES[storage]
    weighted = path(store(X), y, penalty, loss, sample_weight=counts, **options)
    repeated = path(store(X.repeat(counts, axis=0)), y.repeat(counts), penalty, loss, **options)
    np.testing.assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-12)
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-5)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_constant_response(penalty, loss):
    fit = path(data(30, 20)[0], np.full(30, 0.3), penalty, loss, n_alphas=3)
    assert fit.coef.nnz == 0 and fit.converged.all() and (fit.alphas > 0).all()
    np.testing.assert_allclose(fit.intercept, 0.3 if loss == "squared" else np.log(0.3))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("storage", ["dense", "csc"])
@pytest.mark.parametrize("standardize", [False, True])
def test_constant_columns_get_zero(penalty, storage, standardize):
    X, y = data(50, 20)
    X[:, 0], X[:, 1], X[:, 8:12] = 1, 0.1, 0
    coef = dense(path(STORAGES[storage](X), y, penalty, n_alphas=10, standardize=standardize))
    assert coef.shape == (10, 20) and np.isfinite(coef).all() and not coef[:, [0, 1, 8, 9, 10, 11]].any()


def test_duplicate_columns():
    X, y = data(50, 10)
    doubled = np.column_stack([X, X[:, 0]])
    once, twice = path(X, y), path(doubled, y)
    np.testing.assert_allclose(twice.predict(doubled), once.predict(X), atol=1e-9)
    np.testing.assert_allclose(dense(twice)[:, [0, 10]].sum(axis=1), dense(once)[:, 0], atol=1e-9)
    shared = dense(path(doubled, y, L1L2(0.5)))
    np.testing.assert_allclose(shared[:, 0], shared[:, 10], atol=1e-7)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array, pd.DataFrame, np.ndarray.tolist]
)
def test_every_form_of_x_gives_the_dense_fit(penalty, form):
    X, y = data(50, 20)
    X, options = np.maximum(X - 0.3, 0), {"n_alphas": 5, "alpha_min_ratio": 0.05, "tol": 1e-10}
    expected, fit = path(X, y + 10, penalty, **options), path(form(X), y + 10, penalty, **options)
    np.testing.assert_allclose(fit.predict(form(X)), expected.predict(X), atol=1e-5)


def test_sparse_x_stays_sparse():
    rng = np.random.default_rng(0)  # dense, it would take 320 GB
    X = sparse.csr_array((rng.random(400_000), rng.integers(200_000, size=(2, 400_000))), shape=(200_000, 200_000))
    assert path(X, rng.normal(size=200_000) + 10, fractions=[0.8], standardize=True).coef.nnz > 0


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool, np.float16, ">f8", object])
@pytest.mark.parametrize("order", "CF")
def test_other_types_are_read_in_float64(dtype, order):
    X, y = data(50, 21)
    X = np.array(3 * np.round(X), dtype=dtype, order=order)
    np.testing.assert_allclose(dense(path(X, y, n_alphas=7)), dense(path(X.astype(float), y, n_alphas=7)), atol=1e-9)


@pytest.mark.parametrize("storage", ["dense", "csc"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_columns_far_from_zero(storage, loss):
    X, y = data(40, 100, loss=loss)
    far = X + 1e9
    fit, near = (path(STORAGES[storage](own), y, loss=loss, n_alphas=5) for own in (far, far - 1e9))
    np.testing.assert_allclose(fit.objective, near.objective, rtol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("writeable", [True, False])
def test_the_callers_arrays_are_never_changed(storage, writeable):
    case = random_case(0, "squared", "sos", weighted=True)
    X, start = STORAGES[storage](case.Xs[0]), np.ones(case.Xs[0].shape[1])
    weight, offset, alphas = case.options["sample_weight"][0] * 1.0, case.options["offset"][0], np.array([0.01, 0.1])
    arrays = [X.data, X.indices, X.indptr] if sparse.issparse(X) else [X]
    arrays += [case.ys[0], weight, offset, alphas, start, case.penalty.weights, case.penalty.set_weights]
    before = [array.tobytes() for array in arrays]
    for array in arrays:
        array.flags.writeable = writeable
    path(
        X,
        case.ys[0],
        case.penalty,
        alphas=alphas,
        sample_weight=weight,
        offset=offset,
        coef_init=start,
        standardize=True,
    )
    assert [array.tobytes() for array in arrays] == before


def test_repeated_sparse_entries_add_up_without_changing_the_matrix():
    X = sparse.csc_array(([1.0, 2, 3, 4, 5], [2, 0, 0, 1, 2], [0, 3, 5]), shape=(3, 2))
    fit = path(X, [1, 2, 4], alphas=[0.01])
    np.testing.assert_allclose(dense(fit), dense(path([[5, 0], [0, 4], [1, 5]], [1, 2, 4], alphas=[0.01])))
    assert X.indices.tolist() == [2, 0, 0, 1, 2]


def spoiled(array, place, value):
    array = np.array(array, dtype=float)
    array[place] = value
    return array


X, Y = data(8, 3)
LABELS = np.arange(8) % 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": [X, spoiled(X, (4, 2), np.nan)]}, "X of task 1 contains NaN at row 4, column 2"),
        ({"X": [X, sparse.csr_array(spoiled(X, (4, 2), -np.inf))]}, "task 1 contains -infinity at row 4, column 2"),
        ({"X": [X, spoiled(X, (4, 2), 1e200)]}, "row 4, column 2; it is too large"),
        ({"X": [X, pd.DataFrame(X).assign(sex="f")]}, "X of task 1 has a column, 'sex', that is not numeric"),
        ({"X": [X, X[:, :0]]}, "X of task 1 has 0 feature"),
        ({"y": [Y, spoiled(Y, 5, np.inf)]}, "y of task 1 contains infinity at index 5"),
        ({"y": [Y, Y[:7]]}, r"y of task 1 has shape \(7,\).*8 rows"),
        ({"y": [Y]}, "y must be a list of 2"),
        ({"y": [LABELS, np.ones(8)], "loss": "logistic"}, "y of task 1 has only one class"),
        ({"y": [LABELS, LABELS + 1], "loss": "logistic"}, "3 classes.*multinomial"),
        ({"y": [LABELS, [*LABELS[:7], None]], "loss": "logistic"}, r"task 1 has a missing label \(None\) at index 7"),
        ({"y": [LABELS, -LABELS], "loss": "poisson"}, "y of task 1 contains -1 at index 1"),
        ({"sample_weight": [None, spoiled(LABELS, 2, -1)]}, "sample_weight of task 1 contains -1 at index 2"),
        ({"sample_weight": [np.zeros(8), None]}, "sample_weight of task 0 is zero in every row"),
        ({"offset": [None, Y[:3]]}, r"offset of task 1 has shape \(3,\)"),
        ({"alphas": [1, -1]}, "alphas contains -1 at index 1"),
        ({"n_alphas": 10**9}, "n_alphas must be .* at most 100,000"),
        ({"bounds": (1, 0)}, "above the upper bound"),
        ({"bounds": (-1, 1), "penalty": MCP()}, "MCP with bounds other than 0 and infinity is not supported"),
        ({"penalty": SOS(Sets.from_labels([[0, 1], [0, 1, 2, 3]]))}, r"tasks of \(2, 4\) features"),
        ({"coef_init": [1.0]}, "coef_init has 1 values, but there are 6"),
        ({"loss": "hinge"}, "loss must be one of"),
        ({"solver": "cd"}, "solver must be"),
        ({"penalty": "l3"}, "penalty must be one of"),
    ],
)
def test_bad_input_is_named_with_its_task_and_place(changes, message):
    with pytest.raises(ValueError, match=message):
        path(**{"X": [X, X], "y": [Y, Y], **changes})


def test_predicting_refuses_other_columns():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = path(frame, Y, n_alphas=3)
    for other, message in (frame[["a", "c", "b"]], "'c', but in the fit it was 'b'"), (X[:, :2], "has 2 features"):
        with pytest.raises(ValueError, match=message):
            fit.predict(other)
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        fit.predict(spoiled(X, (1, 0), np.nan))
