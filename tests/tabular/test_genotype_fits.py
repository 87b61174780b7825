import io
import json
import re
import shutil
import subprocess
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import soslasso as sl
from soslasso.cli import app
from soslasso.penalties import L1
from soslasso.tabular import Settings, TableModel, score_table
from soslasso.tabular.genotyped import EncodedGenotypes
from tests.cohorts import draw_counts, filled, write_bed
from tests.damage import count_refusals
from tests.test_docs import ROOT, run_blocks

N, P = 302, 80
COUNTS = draw_counts(N, P)
COUNTS[::3, 6] = np.nan
RNG = np.random.default_rng(2)
AGE = RNG.normal(50, 8, N).round(1)
SIGNAL = filled(COUNTS)[:, [0, 20, 50, 70]] @ [0.9, -0.8, 0.7, 0.8]
PEOPLE = pd.DataFrame(
    {
        "FID": [f"f{at}" for at in range(N)],
        "IID": [f"p{at}" for at in range(N)],
        "height": (SIGNAL + 0.1 * AGE + RNG.normal(size=N)).round(4),
        "age": AGE,
    }
)
PASSING = np.setdiff1d(np.arange(P), [1, 3, 4, 6])


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "cohort.bed", COUNTS)


@pytest.fixture
def fit_bed(fit, bed):
    return lambda samples=PEOPLE, target="height", **options: fit(bed, target, samples=samples, **options)


@pytest.fixture
def model(fit_bed):
    return fit_bed(alpha=0.05).model


def test_the_command_fits_as_the_dense_matrix_does(bed, tmp_path):
    PEOPLE.sample(frac=1, random_state=0).to_csv(tmp_path / "pheno.txt", sep=" ", index=False)
    words = "--samples", tmp_path / "pheno.txt", "--target", "height", "--unpenalized", "age", "--out", tmp_path / "out"
    for _ in range(2):  # the second replaces the first
        printed = run("fit", bed, *words, "--n-folds", 3, "--alpha", 0.05).stdout
    assert "Of 80 variants, 2 were left out for missing over 0.1 of their calls (--geno), and 2 for a minor" in printed
    dense = np.column_stack([AGE, filled(COUNTS)[:, PASSING]])
    reference = sl.SparseRegressor(L1(weights=np.arange(77) > 0), alpha=0.05, standardize=True)
    reference.fit(dense, PEOPLE["height"])
    found = pd.read_csv(tmp_path / "out" / "coefficients.tsv", sep="\t", index_col="feature")
    names = np.array(["age", *(f"rs{at}" for at in PASSING)])
    assert list(found.index) == list(names[reference.coef_ != 0])
    assert_allclose(found["coefficient"], reference.coef_[reference.coef_ != 0], atol=1e-7)
    assert found.loc["rs50", ["chromosome", "position", "a1"]].tolist() == [2, 11000, "A"]
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["test_score"] > summary["covariates_score"] + 0.2 > 0.3
    assert "Along the genome" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    predicted = run("predict", tmp_path / "out", bed, "--samples", tmp_path / "pheno.txt")
    table = pd.read_csv(io.StringIO(predicted.stdout), sep="\t")
    assert_allclose(table["prediction"], reference.predict(dense), atol=1e-6)
    assert "On the 302 rows with an outcome" in predicted.stderr
    assert run("predict", tmp_path / "out", bed, "--out", bed.with_suffix(".fam")).exit_code
    assert "For predictions, give 'age'" in run("predict", tmp_path / "out", bed).stderr


@pytest.mark.skipif(not shutil.which("plink2"), reason="needs plink2")
@pytest.mark.parametrize("name", ["example-missing", "1000G_eur_chr22"])
def test_plink_scores_as_we_do(shared, fit, tmp_path, name):
    path = shared / "data" / "more" / "genotypes" / f"{name}.bed"
    genotypes = sl.Genotypes(path)
    y = genotypes.take(features=np.arange(0, 500, 50)).sum(axis=1) + RNG.normal(size=len(genotypes))
    samples = pd.DataFrame({"IID": genotypes.people["iid"], "y": y}).iloc[:150]
    model = fit(path, samples=samples, alpha=0.1, out=tmp_path / "out").model
    score = "--score", "out/variants.score", "1", "2", "3", "header", "cols=+scoresums"
    command = [
        "plink2",
        "--bfile",
        path.with_suffix(""),
        *score,
        "--read-freq",
        "out/variants.afreq",
        "--memory",
        "640",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    theirs, ours = pd.read_csv(tmp_path / "plink2.sscore", sep="\t"), model.predict(path)
    assert len(model.variants.ids) > 10 and list(theirs["IID"]) == list(ours["IID"])
    assert_allclose(theirs["SCORE1_SUM"] + model.intercept.item(), ours["prediction"], rtol=1e-5, atol=1e-5)


def test_another_cohorts_alleles(model, tmp_path):
    effects, order = model.variants, np.arange(P)[::-1]
    assert {"rs0", "rs20", "rs50", "rs70"} <= set(effects.ids)
    means = np.nanmean(COUNTS[:, [int(name[2:]) for name in effects.ids]], axis=0)

    def expected(*lost):
        counts = COUNTS[:50, [int(name[2:]) for name in effects.ids]]
        return np.where(np.isnan(counts) | np.isin(effects.ids, lost), means, counts) @ effects.coef[0]

    counts, first, second = COUNTS[:50].copy(), np.full(P, "A"), np.full(P, "G")
    counts[:, [0, 70]] = 2 - counts[:, [0, 70]]
    first[[0, 70, 50]], second[[0, 70, 50]] = ["G", "C", "A"], ["A", "T", "C"]
    ids = np.array([f"rs{at}" if at not in (1, 2, 20) else "." for at in range(P)])
    other = write_bed(
        tmp_path / "b.bed", counts[:, order], sid=ids[order], allele_1=first[order], allele_2=second[order]
    )
    with pytest.warns(UserWarning, match="2 of the model's .* could not be used"):
        predicted = model.apply(other)
    assert_allclose(predicted.scores[:, 0], expected("rs20", "rs50"))
    assert (
        "2 with their alleles swapped, and 1 from the other strand. Absent: 1. With other alleles: 1."
        in predicted.notes[0]
    )

    # An A/T variant is trusted only while no other is on the other strand.
    effects.others[effects.ids == "rs20"] = "T"
    second = np.where(np.arange(P) == 20, "T", "G")
    predicted = model.apply(write_bed(tmp_path / "c.bed", COUNTS[:50], allele_2=second))
    assert_allclose(predicted.scores[:, 0], expected())
    assert predicted.notes[0].endswith("same strand): 1.")
    first, second[0] = np.where(np.arange(P) == 0, "T", "A"), "C"
    with pytest.warns(UserWarning, match="1 of the model's"):
        predicted = model.apply(write_bed(tmp_path / "d.bed", COUNTS[:50], allele_1=first, allele_2=second))
    assert_allclose(predicted.scores[:, 0], expected("rs20"))
    with pytest.raises(ValueError, match=r"e.bim has none of the model's variants"):
        model.apply(write_bed(tmp_path / "e.bed", COUNTS[:50], first=1000))
    with pytest.raises(ValueError, match=r"needs a PLINK .bed file"):
        model.apply(PEOPLE)


def test_a_split_tunes_without_its_test_rows_and_stops_at_the_turn(fit_bed, tmp_path):
    roles = np.array(["train"] * 3 + ["val", "test"])[np.arange(N) % 5]
    samples = PEOPLE.assign(role=roles)
    result = fit_bed(samples, folds="role", unpenalized="age", out=tmp_path / "out")
    assert result.summary["split"] == {"train": 182, "tune": 60, "test": 60}
    assert len(result.path.alphas) < len(result.curve_alphas) < 150

    y, train = PEOPLE["height"].to_numpy(), roles == "train"
    dense = np.column_stack([AGE, filled(COUNTS, 1.0 * train)[:, PASSING]])
    options = {"standardize": True, "n_alphas": 150, "alpha_min_ratio": 1e-3}
    predicted = sl.path(dense[train], y[train], L1(weights=np.arange(77) > 0), **options).predict(dense)
    best = ((predicted - y[:, None])[roles == "val"] ** 2).sum(axis=0).argmin()
    assert len(result.path.alphas) == best + 1
    assert list(result.predictions["IID"]) == list(PEOPLE["IID"][roles == "test"])
    assert_allclose(result.predictions["prediction"], predicted[roles == "test", best], atol=1e-3)
    alone = 1 - np.mean((predicted[:, 0] - y)[roles == "test"] ** 2) / y[roles == "test"].var()
    assert result.summary["covariates_score"] == pytest.approx(alone, abs=1e-6)


@pytest.mark.parametrize("kind", ["status", "survival", "classes"])
def test_other_outcomes_on_a_split(fit_bed, bed, tmp_path, kind):
    rng = np.random.default_rng(3)
    status = np.where(np.arange(N) < 9, 0, 1 + (SIGNAL + rng.normal(size=N) / 2 > SIGNAL.mean()))
    samples = PEOPLE.assign(status=status, survival=rng.exponential(np.exp(-SIGNAL)), died=rng.random(N) < 0.8)
    samples["classes"] = pd.qcut(SIGNAL + rng.normal(size=N) / 2, 3, labels=["low", "mid", "top"])
    options = {"event": "died"} if kind == "survival" else {"alpha": 0.03} if kind == "classes" else {}
    result = fit_bed(samples, kind, validation="split", out=tmp_path / "out", **options)
    assert result.test_score > 0.65 and result.summary["n_rows"] == N - 9 * (kind == "status")
    scored = score_table(TableModel.load(tmp_path / "out"), bed, samples=samples)
    assert scored["test_score"] > 0.65 and scored["n_rows"] == result.summary["n_rows"]


def test_sets_and_stability(fit_bed, tmp_path):
    (tmp_path / "genes.tsv").write_text("".join(f"rs{at}\tgene{at // 10}\n" for at in PASSING))
    result = fit_bed(sets=tmp_path / "genes.tsv", unpenalized="age", alpha=0.15, stability=True)
    assert {"gene0", "gene2", "gene5", "gene7"} <= set(result.summary["active_sets"])
    assert "rs0" in result.summary["stability"]["selected"]


def test_relatives_share_a_fold(fit, tmp_path):
    by_fid = write_bed(tmp_path / "a.bed", COUNTS, fid=[f"f{at // 2}" for at in range(N)])
    fathers = [f"p{at - 1}" if at % 2 else "0" for at in range(N)]
    by_parent = write_bed(tmp_path / "b.bed", COUNTS, fid=["0"] * N, father=fathers)
    for bed in by_fid, by_parent:
        result = fit(bed, "height", samples=PEOPLE.drop(columns="FID"), alpha=0.1)
        folds = result.predictions["fold"].to_numpy()
        assert (folds[::2] == folds[1::2]).all() and len(set(folds)) == 3
        assert "as 151 families" in repr(result)


def test_phenotype_files_as_plink_takes_them(fit_bed, tmp_path):
    people = PEOPLE.assign(height=PEOPLE["height"].mask(np.arange(N) < 5))
    expected = fit_bed(people, alpha=0.1, unpenalized="age")
    assert expected.summary["n_rows"] == N - 5
    rows = people.fillna(-9).astype(str).to_numpy()[::-1]
    (tmp_path / "covar").write_text("#IID\tage\n" + "".join(f"{row[1]}\t{row[3]}\n" for row in rows))
    files = {
        "height": "FID IID height\n" + "".join(f"{row[0]}\t{row[1]}  {row[2]}\r\n" for row in rows),
        "PHENO1": "".join(" ".join(row[:3]) + "\n" for row in rows) + "x x 1\n",
        "Height": "eid,Height\n" + "".join(f"{row[1]},{row[2]}\n" for row in rows),
    }
    for target, text in files.items():
        (tmp_path / "pheno").write_text(text)
        result = fit_bed(tmp_path / "pheno", target, covariates=tmp_path / "covar", alpha=0.1)
        assert_allclose(result.coefficients["coefficient"], expected.coefficients["coefficient"])


def test_missing_covariates_can_be_imputed(fit_bed):
    people = PEOPLE.assign(age=PEOPLE["age"].mask(np.arange(N) < 30))
    imputed = fit_bed(people, alpha=0.1, unpenalized="age", missing="impute")
    by_hand = fit_bed(people.fillna(people["age"].mean()), alpha=0.1, unpenalized="age")
    assert_allclose(imputed.coefficients["coefficient"], by_hand.coefficients["coefficient"], atol=1e-8)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (PEOPLE.assign(IID="x" + PEOPLE["IID"]), {}, r"pheno.tsv has no people in common with .*cohort.fam"),
        (pd.concat([PEOPLE, PEOPLE[:1]]), {}, "pheno.tsv has more than one row for the id 'f0 p0'"),
        (PEOPLE.assign(height=-9), {}, "pheno.tsv has no value of 'height'"),
        (PEOPLE, {"geno": 0.0}, "No variant of .*cohort.bed is left"),
        (PEOPLE, {"penalty": "ridge"}, "a penalty that selects"),
        (PEOPLE, {"debias": True}, "--debias does not go with PLINK"),
    ],
)
def test_refusals(fit_bed, tmp_path, samples, options, message):
    samples.to_csv(tmp_path / "pheno.tsv", sep="\t", index=False)
    with pytest.raises(ValueError, match=message):
        fit_bed(tmp_path / "pheno.tsv", **options)


def test_the_manuals_example(shared, tmp_path):
    for path in (shared / "data" / "more" / "genotypes").iterdir():
        (tmp_path / path.name).symlink_to(path)
    page = (ROOT / "docs" / "genotypes.md").read_text(encoding="utf-8")
    run_blocks(re.findall(r"```py\n(.*?)```", page, re.DOTALL), "genotypes.md", tmp_path)
    assert len(pd.read_csv(tmp_path / "phenotypes.tsv", sep="\t")) == 378


def test_numeric_ids_are_told_from_row_numbers(fit, tmp_path):
    bed = write_bed(tmp_path / "cohort.bed", COUNTS, iid=[str(at + 1) for at in range(N)])
    table = PEOPLE[["height"]].assign(eid=np.arange(N) + 1).sample(frac=1, random_state=0)
    table.insert(0, "rownames", np.arange(N) + 1)
    assert_allclose(fit(bed, "height", samples=table, alpha=0.1).predictions["truth"], PEOPLE["height"])
    with pytest.raises(ValueError, match=r"could be in 'plate', 'eid', which disagree. Rename the right one 'IID'"):
        fit(bed, "height", samples=table.rename(columns={"rownames": "plate"}))


def test_duplicate_samples_stay_in_one_fold_though_some_calls_differ(fit, tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.binomial(2, 0.4, (100, 500)).astype(float)
    counts = np.vstack([counts, counts[:60]])
    counts[rng.random(counts.shape) < 0.005] = np.nan
    heights = np.resize(rng.normal(size=100), 160)
    result = fit(write_bed(tmp_path / "twins.bed", counts, pheno=heights.astype(str)), "PHENO1", alpha=0.05)
    folds = result.predictions["fold"].to_numpy()
    assert np.array_equal(folds[:60], folds[100:]) and result.test_score < 0.1
    assert "as 100 families" in str(result)


def test_two_populations_as_families_are_explained(fit, tmp_path):
    bed = write_bed(tmp_path / "cohort.bed", COUNTS, fid=["GBR", "FIN"] * (N // 2))
    with pytest.raises(ValueError, match=r"cohort.fam make only 2 families.*--groups IID"):
        fit(bed, "height", samples=PEOPLE.drop(columns="FID"))
    assert fit(bed, "height", samples=PEOPLE.drop(columns="FID"), groups="IID", alpha=0.05).test_score > 0.2


@pytest.mark.parametrize("name", ["cohort.bed", "cohort.bim", "cohort.fam", "pheno.txt", "covar.txt"])
def test_damaged_files_are_read_or_refused_by_name(name, tmp_path):
    bed, people = write_bed(tmp_path / "cohort.bed", COUNTS[:30, :12]), PEOPLE[:30]
    people.drop(columns="age").to_csv(tmp_path / "pheno.txt", sep="\t", index=False)
    people.drop(columns="height").to_csv(tmp_path / "covar.txt", sep=" ", index=False, header=False)

    def read(_):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            files = tmp_path / "pheno.txt", tmp_path / "covar.txt"
            data = EncodedGenotypes(bed, *files, sl.ReadOptions(), Settings("height", jobs=1))
        if name.startswith("cohort"):  # whoever is left has their own row
            assert_allclose(data.y, people.set_index("IID")["height"][data.genotypes.people["iid"]])

    assert count_refusals(read, tmp_path / name, 8) > 0
