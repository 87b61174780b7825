import pickle
import shutil
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import soslasso as sl
from soslasso.data.convoy import in_convoy, shared_pass
from soslasso.data.genotypes import calls, design, storage
from soslasso.data.stack import Stack
from soslasso.linalg.gram import Curvature
from soslasso.linalg.large_gram import fill_gram
from soslasso.linalg.packed_gram import can_count
from soslasso.penalties import L1, L1L2, MCP, SOS, Group
from tests.cohorts import bed_reader, draw_counts, filled, write_bed

N, P = 203, 70
COUNTS = draw_counts(N, P)
RNG = np.random.default_rng(1)
AGE = RNG.normal(50, 8, N)
SIGNAL = filled(COUNTS)[:, [0, 20, 50]] @ [0.8, -0.7, 0.6] + 0.03 * (AGE - 50)
Y = SIGNAL + RNG.normal(size=N)
OUTCOMES = {
    "squared": Y,
    "huber": Y,
    "logistic": np.median(Y) < Y,
    "multinomial": np.digitize(Y, np.quantile(Y, [1 / 3, 2 / 3])),
    "poisson": RNG.poisson(np.exp(SIGNAL / 2)),
    "cox": sl.Survival(RNG.exponential(np.exp(-SIGNAL)), RNG.random(N) < 0.8),
}
SPARED = np.append(0.0, np.ones(P))


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "cohort.bed", COUNTS)


@pytest.fixture(params=["floats", "packed"])
def working_columns(request, monkeypatch):
    """Small cohorts are made to work as large ones do."""
    if request.param == "packed":
        monkeypatch.setattr(design, "PACKED_FROM", 0)
        monkeypatch.setattr(calls, "_BYTES_FOR_THREADS", 0)
        monkeypatch.setattr(calls, "_BLOCK", 16)


def assert_same_path(genotypes, dense, y, penalty, dense_penalty, loss="squared", **options):
    options |= {"n_alphas": 6, "alpha_min_ratio": 0.2, "tol": 1e-11, "standardize": True}
    ours, theirs = sl.path(genotypes, y, penalty, loss, **options), sl.path(dense, y, dense_penalty, loss, **options)
    assert ours.converged.all() and ours.size[-1] > 2
    assert_allclose(ours.alphas, theirs.alphas, rtol=1e-7)
    assert_allclose(ours.objective, theirs.objective, rtol=1e-8)
    difference = ours.predict(genotypes) - theirs.predict(dense)
    assert abs(np.diff(difference) if loss == "multinomial" else difference).max() < 2e-4


@pytest.mark.parametrize("loss", OUTCOMES)
def test_every_loss_fits_as_on_the_dense_matrix(bed, working_columns, loss):
    weights, given = np.arange(N) % 4.0, sl.losses.Huber(1.0) if loss == "huber" else loss
    dense, genotypes = np.column_stack([AGE, filled(COUNTS, weights)]), sl.Genotypes(bed, covariates=AGE)
    assert_same_path(genotypes, dense, OUTCOMES[loss], None, L1(weights=SPARED), given, sample_weight=weights)


@pytest.mark.parametrize("kind", ["net", "mcp", "sos", "group"])
def test_penalties_fit_as_on_the_dense_matrix(bed, working_columns, kind):
    genotypes, weights = sl.Genotypes(bed, covariates=AGE), 1 + np.arange(P) % 3 / 2
    windows = genotypes.windows(6000, overlap=2000)
    with_age = sl.Sets.from_lists([[0], *(own + 1 for own in windows)], P + 1)
    make = {
        "net": lambda sets, weights: L1L2(0.5, weights=weights),
        "mcp": lambda sets, weights: MCP(weights=weights),
        "sos": lambda sets, weights: SOS(sets, 0.5, weights=weights),
        "group": lambda sets, weights: Group(sets, weights=weights),
    }[kind]
    dense = np.column_stack([AGE, filled(COUNTS)])
    assert_same_path(genotypes, dense, Y, make(windows, weights), make(with_age, np.append(0, weights)))


@pytest.mark.parametrize("name", ["1000G_eur_chr22", "example-missing"])
def test_published_files_fit_as_bed_reader_reads_them(shared, working_columns, name):
    path = shared / "data" / "more" / "genotypes" / f"{name}.bed"
    counts, genotypes = bed_reader.open_bed(path).read(dtype="float64"), sl.Genotypes(path)
    dense = filled(counts)
    assert_allclose(genotypes.take(), dense, atol=1e-13)
    y = dense[:, ::97][:, :5].sum(axis=1) + np.random.default_rng(0).normal(size=len(dense))
    assert_same_path(genotypes, dense, y, None, None)


def test_the_example_of_the_specification(tmp_path):
    (tmp_path / "a.bed").write_bytes(bytes.fromhex("6c1b01 dc0f e70f 6b01"))
    (tmp_path / "a.fam").write_text("".join(f"{1 + at // 3} {1 + at % 3} 0 0 1 -9\n" for at in range(6)))
    (tmp_path / "a.bim").write_text("1\tsnp1\t0\t1\tG\tA\n1\tsnp2\t0\t2\t1\t2\n1\tsnp3\t0\t3\tA\tC\n")
    genotypes = sl.Genotypes(tmp_path / "a")
    assert genotypes.feature_names == ["snp1_G", "snp2_1", "snp3_A"]
    assert_allclose(genotypes.take().T, [[2, 0, 0.4, 0, 0, 0], [0, 0.2, 1, 0, 0, 0], [0, 1, 1, 1, 1, 2]])
    assert_allclose(genotypes.frequencies(), [[0.2, 0.2, 1 / 6], [0.1, 0.1, 1 / 6], [0.5, 0.5, 1 / 3]])


@pytest.mark.parametrize("n_people", [1, 31, 32, 33, 1030, 2051])
def test_products_at_the_edges_of_words_and_strips(tmp_path, n_people):
    counts = draw_counts(n_people, 9, seed=n_people)
    genotypes = sl.Genotypes(write_bed(tmp_path / "a.bed", counts))
    view = genotypes.design(np.full(n_people, 1 / n_people), centre=False, standardize=False, name="X")
    vectors, out = RNG.normal(size=(3, n_people)), np.empty((3, 9))
    view.correlate(vectors, out)
    assert_allclose(out, vectors @ filled(counts), atol=1e-11)


def test_a_long_cohort_is_worked_on_packed(tmp_path):
    counts = draw_counts(2051, 30)
    genotypes, y = sl.Genotypes(write_bed(tmp_path / "a.bed", counts)), filled(counts)[:, 5:12].sum(axis=1)
    view = genotypes.design(np.full(2051, 1 / 2051), centre=True, standardize=False, name="X")
    assert view.sizes(np.arange(1))[0] < 2051 / 25
    assert_same_path(genotypes, filled(counts), y + RNG.normal(size=2051), None, None)


def test_chromosomes_and_subsets(bed, tmp_path):
    write_bed(tmp_path / "chr2.bed", COUNTS[:, :40])
    write_bed(tmp_path / "chr10.bed", COUNTS[:, 40:], first=40)
    assert_array_equal(sl.Genotypes(tmp_path / "chr*.bed").take(), sl.Genotypes(bed).take())
    people, variants = np.append(np.arange(150, 20, -1), 33), [50, 0, 41, 20, 7]
    parts = [tmp_path / "chr2.bed", tmp_path / "chr10.bed"]
    named = sl.Genotypes(parts, [f"p{at}" for at in people], [f"rs{at}" for at in variants])
    dense = filled(COUNTS[np.ix_(people, variants)])
    assert_allclose(pickle.loads(pickle.dumps(named)).take(), dense)
    assert_allclose(sl.Genotypes(bed)[people, variants].take(), dense)
    assert_same_path(named, dense, Y[people], None, None)
    with pytest.raises(ValueError, match=r"cohort.fam lacks 1 of the ids in samples, such as 'f1 p2'"):
        sl.Genotypes(bed, [("f1", "p1"), ("f1", "p2")])


def test_new_people_take_the_training_means(bed, tmp_path):
    genotypes = sl.Genotypes(bed, covariates=pd.DataFrame({"age": AGE}))
    model = sl.SparseRegressor(alpha=0.03).fit(genotypes[:150], Y[:150])
    dense = np.column_stack([AGE, filled(COUNTS, 1.0 * (np.arange(N) < 150))])[150:]
    sl.save(model, tmp_path / "model")
    assert_allclose(sl.load(tmp_path / "model").predict(genotypes[150:]), dense @ model.coef_ + model.intercept_)
    assert list(model.feature_names_in_[:2]) == ["age", "rs0_A"]
    turned = write_bed(tmp_path / "turned.bed", 2 - COUNTS, allele_1=["G"] * P, allele_2=["A"] * P)
    with pytest.raises(ValueError, match="'rs0_G', but in the fit it was 'rs0_A'"):
        model.predict(sl.Genotypes(turned, covariates=pd.DataFrame({"age": AGE})))


def test_folds_fill_from_their_own_rows_and_share_passes(bed, working_columns, monkeypatch):
    served, run = [], calls.Calls._pass
    monkeypatch.setattr(
        calls.Calls, "_pass", lambda self, requests: served.append(len(requests)) or run(self, requests)
    )
    folds, alphas = np.arange(N) % 4, np.geomspace(0.3, 0.03, 5)
    search = sl.SparseRegressorCV(alphas=alphas, cv=folds, tol=1e-12).fit(sl.Genotypes(bed), Y)
    assert max(served) == 4
    for fold in range(4):
        dense, held = filled(COUNTS, 1.0 * (folds != fold)), folds == fold
        errors = sl.path(dense[~held], Y[~held], alphas=alphas, tol=1e-12).predict(dense[held]) - Y[held, None]
        assert_allclose(search.cv_loss_[fold], (errors**2).mean(axis=0) / 2, rtol=1e-6)
    alone = sl.SparseRegressorCV(alphas=alphas, cv=folds, tol=1e-12).fit(sl.Genotypes(bed, n_jobs=1), Y)
    assert_array_equal(alone.cv_loss_, search.cv_loss_)


def test_stability_selection(tmp_path):
    counts = draw_counts(N, P, missing=0)
    genotypes = sl.Genotypes(write_bed(tmp_path / "a.bed", counts), covariates=AGE)
    options = {"n_pairs": 8, "random_state": 0}
    ours = sl.StabilitySelection(**options).fit(genotypes, Y)
    theirs = sl.StabilitySelection(L1(weights=SPARED), **options).fit(np.column_stack([AGE, filled(counts)]), Y)
    assert_array_equal(ours.frequencies_, theirs.frequencies_)
    assert ours.frequencies_[1] > 0.9


def test_a_failing_fit_releases_its_convoy():
    def fit(item):
        if item == 2:
            raise KeyError(item)
        return [shared_pass(list, item + 1) for _ in range(3)]

    before = set(threading.enumerate())
    with pytest.raises(KeyError):
        list(in_convoy(fit, range(30), 2))
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert dict(in_convoy(fit, range(3, 30), 1)) == {at: [at + 4] * 3 for at in range(27)}


def test_windows_and_regions(bed):
    genotypes = sl.Genotypes(bed, variants=[0, 1, 2, 3, 9, 40])  # at 1, 2, 3, 4 and 10 kb, and on chromosome 2
    windows = genotypes.windows(3000, overlap=1000)
    assert [own.tolist() for own in windows] == [[0, 1, 2], [2, 3], [4], [5]]
    assert windows.names[:2] == ("1:1-3000", "1:2001-5000")
    genes = genotypes.regions([("chr1", 2100, 2900, "A"), (1, 3000, 4000, "B"), (7, 1, 9999, "C")], margin=100)
    found = dict(zip(genes.names, (own.tolist() for own in genes), strict=True))
    assert found == {"A": [1, 2], "B": [2, 3], "rs0": [0], "rs9": [4], "rs40": [5]}


def _edit_lines(path, change):
    path.write_text("".join(change(path.read_text().splitlines(keepends=True))))


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".bed", lambda data: data[:-7], r"cohort.bed has 3,566 bytes.* cut short"),
        (".bed", lambda data: data[:2] + b"\0" + data[3:], "cohort.bed has the old sample-major"),
        (".bed", lambda data: b"chr1\t1\t2\n", "cohort.bed does not start as"),
        (".bed", lambda data: b"", "cohort.bed does not start as"),
        (".bim", lambda lines: lines[:-1], "69 variants of cohort.bim"),
        (".bim", lambda lines: [lines[1], *lines[1:]], "'rs1' occurs more than once in .*cohort.bim"),
        (".bim", lambda lines: ["1 rs1\n", *lines[1:]], "cohort.bim is not a PLINK"),
        (".fam", lambda lines: lines[:-8], "195 people of cohort.fam"),
        (".fam", lambda lines: lines[:-1], "more people than the 202 of cohort.fam"),
        (".fam", lambda lines: [lines[1], *lines[1:]], "cohort.fam has more than one person with the ids 'f1 p1'"),
        (".fam", lambda lines: [], "cohort.fam is"),
    ],
)
def test_damaged_files_are_named(bed, suffix, change, message):
    if suffix == ".bed":
        bed.write_bytes(change(bed.read_bytes()))
    else:
        _edit_lines(bed.with_suffix(suffix), change)
    with pytest.raises(ValueError, match=message):
        sl.Genotypes(bed)


def test_other_refusals(bed, tmp_path, monkeypatch):
    wide = write_bed(tmp_path / "wide.bed", draw_counts(N, 120))
    _edit_lines(wide.with_suffix(".fam"), lambda lines: [*lines, "x x 0 0 0 -9\n"])
    with pytest.raises(ValueError, match=r"fewer people than the 204 of wide.fam"):
        sl.Genotypes(wide)
    other = write_bed(tmp_path / "other.bed", COUNTS, first=P, iid=[f"q{at}" for at in range(N)])
    with pytest.raises(ValueError, match=r"other.fam does not list the people of"):
        sl.Genotypes([bed, other])
    with pytest.raises(FileNotFoundError, match=r"needs lone.fam"):
        sl.Genotypes(shutil.copy(bed, tmp_path / "lone.bed"))
    monkeypatch.setattr(storage, "MOST_EXPANDED", 100)
    with pytest.raises(ValueError, match="This would expand"):
        sl.Ridge().fit(sl.Genotypes(bed), Y)


@pytest.mark.parametrize("n_people", [2048, 2081, 2113])
def test_a_gram_matrix_by_counting_bits(tmp_path, n_people):
    counts, age = draw_counts(n_people, 14), RNG.normal(size=n_people)
    counts[:, 9:] = np.nan_to_num(counts[:, 9:])
    genotypes, weight = (
        sl.Genotypes(write_bed(tmp_path / "a.bed", counts), covariates=age),
        np.full(n_people, 1 / n_people),
    )
    view, every = genotypes.design(weight, centre=True, standardize=True, name="X"), np.arange(16)
    columns, order = Stack([view], 1, True, None).columns(every), RNG.permutation(16)
    dense = np.column_stack([(np.column_stack([age, filled(counts)]) - view.shift) * view.factor, np.ones(n_people)])
    even, gram = Curvature(weight, np.empty(0), 1), np.full((16, 16), np.nan)
    assert can_count(columns, every, even, 0) and not can_count(columns, every, even._replace(diagonal=age**2), 0)
    fill_gram(columns, order[:7], 0, even, 0, gram)
    fill_gram(columns, order, 7, even, 0, gram)
    assert_allclose(gram, dense[:, order].T @ dense[:, order] / n_people, atol=1e-12)
