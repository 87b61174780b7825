"""Repeated measurements are found from the data, and ordinary columns are not taken for them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from soslasso import ReadOptions
from soslasso.tabular import Settings
from soslasso.tabular.encoded import EncodedTable

SUBJECTS, REPLICATES = np.arange(30).repeat(4), np.tile(np.arange(4), 30)
IDS = {
    "scattered numbers": lambda subject, _: subject * 7919 % 10007 + 100_000,
    "serial numbers": lambda subject, _: subject + 1,
    "text": lambda subject, _: f"P{subject:02}",
    "P01_a": lambda subject, replicate: f"P{subject:02}_{'abcd'[replicate]}",
    "P01-2": lambda subject, replicate: f"P{subject:02}-{replicate + 1}",
    "P1a": lambda subject, replicate: f"P{subject}{'abcd'[replicate]}",
    "visit first": lambda subject, replicate: f"V{replicate}.m{subject}",
    "made unique by R": lambda subject, replicate: f"m{subject}.{replicate}".removesuffix(".0"),
    "two rows to a sample": lambda subject, replicate: f"TCGA-{subject:02}-0{replicate // 2}A",
    "P01V2": lambda subject, replicate: f"P{subject:02}V{replicate}",
    "in the middle": lambda subject, replicate: f"GSM{4 * subject + replicate}_P{subject}_{'abcd'[replicate]}",
    "101.2": lambda subject, replicate: 101 + subject + (replicate + 1) / 10,
    "10102": lambda subject, replicate: 10_101 + 100 * subject + replicate,
}


def encoded(table, target="y", samples=None, **options):
    return EncodedTable(table, samples, ReadOptions(), Settings(target, **options))


def names(data):
    return [column.name for column in data.columns]


def visits(target="classes", likeness=0.5, n_features=20):
    """Thirty subjects of four rows, whose targets have nothing to do with their features."""
    random = np.random.default_rng(1)
    X = likeness**0.5 * random.normal(size=(30, n_features))[SUBJECTS]
    X += (1 - likeness) ** 0.5 * random.normal(size=X.shape)
    y = {
        "classes": random.permutation(["ill", "well"] * 15)[SUBJECTS],
        "sorted classes": SUBJECTS // 15,
        "numbers": random.normal(size=30)[SUBJECTS] + 0.7 * random.normal(size=120),
    }[target]
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def assert_grouped_by_subject(data, subjects=SUBJECTS):
    assert (pd.crosstab(data.groups.codes, subjects) > 0).sum().sum() == len(data.groups.levels) == len(set(subjects))


@pytest.mark.parametrize("target", ["classes", "sorted classes", "numbers"])
@pytest.mark.parametrize("style", IDS)
def test_subjects_are_found_however_they_are_named(style, target):
    random = np.random.default_rng(0)
    table = visits(target).assign(age=random.integers(20, 80, 30)[SUBJECTS])
    table.insert(7, "q", list(map(IDS[style], SUBJECTS, REPLICATES)))
    rows = random.permutation(120)[:100]
    data = encoded(table.iloc[rows])
    assert data.groups.name == "q" and "q" not in names(data) and "age" in names(data)
    assert_grouped_by_subject(data, SUBJECTS[rows])


@pytest.mark.parametrize("style", ["scattered numbers", "serial numbers", "text"])
@pytest.mark.parametrize(("n_subjects", "n_rows"), [(6, 3), (6, 10), (8, 3), (12, 5)])
def test_few_subjects_are_never_passed_over(n_subjects, n_rows, style):
    random, subjects = np.random.default_rng(0), np.arange(n_subjects).repeat(n_rows)
    table = pd.DataFrame(random.normal(size=(n_subjects, 30))[subjects] + random.normal(size=(len(subjects), 30)))
    y = random.permutation(np.linspace(-1.5, 1.5, n_subjects))[subjects] + 0.8 * random.normal(size=len(subjects))
    try:
        assert_grouped_by_subject(encoded(table.assign(q=[IDS[style](one, 0) for one in subjects], y=y)), subjects)
    except ValueError as error:
        assert "--groups 'q'" in str(error)


def test_duplicates_are_found_in_a_long_shuffled_table():
    random = np.random.default_rng(0)
    subjects, replicates = np.divmod(random.permutation(40_000), 2)
    table = pd.DataFrame(random.normal(size=(20_000, 6))[subjects] + random.normal(size=(40_000, 6)))
    groups = encoded(table.assign(q=list(map(IDS["P01_a"], subjects, replicates))), 5).groups
    assert len(groups.levels) == len(set(zip(groups.codes, subjects, strict=True))) == 20_000


def test_an_amount_that_whole_towns_share_is_not_taken_for_their_name():
    random = np.random.default_rng(0)
    towns = np.append(np.arange(40).repeat(5), np.full(80, 40))
    table = pd.DataFrame(random.normal(size=(41, 10))[towns] + random.normal(size=(280, 10)))
    data = encoded(table.assign(tax=200 + 11 * towns, y=towns / 10 + random.normal(size=280)))
    assert data.groups is None and "tax" in names(data)


def test_noise_is_not_predicted(fit):
    table = visits(likeness=0.95, n_features=60).assign(MRN=IDS["scattered numbers"](SUBJECTS, None))
    result = fit(table, alpha=0.02)
    assert (result.predictions.groupby(SUBJECTS)["fold"].nunique() == 1).all()
    with pytest.warns(UserWarning, match="'MRN' are alike.*score is too high"):
        leaking = fit(table, alpha=0.02, drop="MRN")
    assert result.test_score < 0.7 < leaking.test_score


def test_subjects_in_row_names_and_in_a_samples_file():
    table = visits().set_axis(list(map(IDS["P01_a"], SUBJECTS, REPLICATES)))
    assert_grouped_by_subject(encoded(table))
    table = table.set_axis([f"tube{row * 7 % 120}" for row in range(120)])
    assert_grouped_by_subject(encoded(table.drop(columns="y"), samples=table[["y"]].assign(who=SUBJECTS + 1)))


def test_a_subject_is_found_among_many_counts():
    counts = np.random.default_rng(0).poisson(30 * np.exp(visits(n_features=500).drop(columns="y")))
    data = encoded(pd.DataFrame(counts).add_prefix("gene").assign(q=SUBJECTS + 1, y=visits()["y"]))
    assert data.groups.name == "q" and len(data.columns) == 500


@pytest.mark.parametrize("seed", range(6))
def test_no_count_is_taken_for_an_id_because_a_few_ties_share_their_class(seed):
    random = np.random.default_rng(seed)
    counts = random.poisson(np.exp(random.normal(size=(40, 2000)) + random.normal(4, 2, 2000)))
    assert encoded(pd.DataFrame(counts).assign(y=random.random(40) < (0.5, 0.2)[seed % 2])).groups is None


def test_gaps_in_the_ids_and_the_target():
    table = visits(likeness=0).assign(q=SUBJECTS + 1.0)
    table.loc[:3, "q"] = table.loc[116:, "y"] = np.nan
    assert_grouped_by_subject(encoded(table, missing="drop"), SUBJECTS[:116])


def test_samples_are_grouped_by_the_subjects_that_they_came_from():
    table = (
        visits(likeness=0.8)
        .assign(q=SUBJECTS + 1, vial=[f"v{row}" for row in range(120)])
        .loc[np.arange(120).repeat(2)]
    )
    assert_grouped_by_subject(encoded(table), SUBJECTS.repeat(2))


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_factors_ages_and_doses_stay_features(seed, classes):
    random = np.random.default_rng(seed)
    town, dose, age = random.integers(15, size=240), np.arange(240) // 20, random.integers(20, 80, 240)
    response = np.tanh((dose - 6) / 2)
    X = random.normal(size=(240, 10)) + np.outer(response, random.normal(size=10)) + age[:, None] / 30
    y = 2 * random.normal(size=15)[town] + 2 * response + ((age - 50) / 15) ** 2 + random.normal(size=240) / 2
    table = (
        pd.DataFrame(X).add_prefix("x").assign(town=[f"t{one}" for one in town], ward=town + 1, dose=2**dose, age=age)
    )
    data = encoded(table.assign(born=2020 - age, visits=random.poisson(3, 240), y=y > np.median(y) if classes else y))
    assert data.groups is None and data.roles.left_out == []


def test_days_that_repeat_in_the_index_are_not_subjects(frame):
    assert encoded(frame.set_axis(pd.date_range("2021-01-01", periods=12).repeat(5))).groups is None


def test_a_few_subjects_who_each_have_every_class():
    table = visits(likeness=0.9).iloc[:24].loc[np.arange(24).repeat(3)].assign(y=[*"abcd"] * 18)
    subjects = SUBJECTS[:24].repeat(3)
    assert_grouped_by_subject(encoded(table.assign(participant=subjects)), subjects)


def test_samples_named_after_their_classes_are_not_subjects():
    classes = np.arange(120) % 6
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 6)) + 3 * np.eye(6)[classes]).add_prefix("x")
    table["y"] = np.array([*"ABCDEF"])[classes]
    assert encoded(table.assign(name=table["y"] + "_" + table.index.astype(str))).groups is None


def test_doubt_stops_the_fit_until_an_option_settles_it():
    table = visits("numbers", likeness=0).assign(q=[f"c{subject}" for subject in SUBJECTS])
    with pytest.raises(ValueError, match=r"may be repeated measurements.*--groups 'q'.*--keep 'q'"):
        encoded(table)
    assert_grouped_by_subject(encoded(table, groups="q"))
    kept = encoded(table, keep="q")
    assert kept.groups is None and "q" in names(kept)


@pytest.mark.parametrize("style", ["P01_a", "101.2"])
def test_groups_that_differ_in_every_row_mean_their_stems(style):
    assert_grouped_by_subject(encoded(visits().assign(q=list(map(IDS[style], SUBJECTS, REPLICATES))), groups="q"))


def test_ages_are_not_silently_taken_for_unnamed_subjects():
    table = visits(likeness=0.9).assign(age=np.random.default_rng(0).integers(20, 80, 30)[SUBJECTS])
    with pytest.raises(ValueError, match=r"same 'age' are alike.*another column that names the subjects"):
        encoded(table)


@pytest.mark.parametrize(
    ("file", "target", "subjects"),
    [
        ("regression/diabetes.csv", "y", None),
        ("regression/prostate.csv", "lpsa", None),
        ("more/insurance/car.csv.gz", "clm", None),
        ("more/survival/cgd.csv", "status", "q"),
    ],
)
def test_real_tables(shared, file, target, subjects):
    data = encoded(
        pd.read_csv(shared / "data" / file).rename(columns={"id": "q"}),
        target,
        keep=["tstart", "tstop"] * (subjects == "q"),
    )
    assert (data.groups and data.groups.name) == subjects


@pytest.mark.parametrize("penalty", ["least-squares", "bayesian"])
def test_grouped_rows_get_no_intervals(fit, tmp_path, penalty):
    with pytest.warns(UserWarning, match="need independent rows, and 'patient' repeats"):
        result = fit(visits("numbers", n_features=5).assign(patient=SUBJECTS), penalty=penalty, out=tmp_path / "out")
    assert not {"lower", "p_value"} & set(result.coefficients)


def test_own_folds_do_not_hide_repeated_subjects(fit):
    table = visits("numbers").assign(patient=SUBJECTS, fold=np.arange(120) % 3)
    with pytest.raises(ValueError, match="independent rows, but 'patient' repeats"):
        fit(table, folds="fold", debias=True)
    with pytest.warns(UserWarning, match="score is not that for a new patient"):
        fit(table, folds="fold", alpha=0.1)


def test_an_oversampled_table_of_noise_is_scored_at_chance(fit):
    rng = np.random.default_rng(0)
    originals = pd.DataFrame(rng.normal(size=(60, 200))).assign(y=np.arange(60) % 2)
    drawn = rng.integers(60, size=150)
    result = fit(originals.iloc[drawn].reset_index(drop=True))
    assert (result.predictions.groupby(drawn)["fold"].nunique() == 1).all() and result.test_score < 0.7
    with pytest.raises(ValueError, match="Remove the copies"):
        fit(originals.iloc[drawn].reset_index(drop=True), debias=True)


def test_rows_that_are_equal_by_chance_or_by_design_are_not_copies():
    rng = np.random.default_rng(0)
    few_patterns = pd.DataFrame(rng.integers(2, size=(200, 5)))
    assert encoded(few_patterns.assign(y=few_patterns[0] | few_patterns[1])).groups is None
    replicated = pd.DataFrame(rng.integers(2, size=(24, 22)).repeat(3, axis=0))
    assert encoded(replicated.assign(y=rng.normal(size=72))).groups is None


def test_a_table_of_counts_keeps_each_cells_classes_in_one_fold(fit):
    cells = pd.DataFrame({"dose": np.linspace(0, 1, 12).repeat(2), "y": [0, 1] * 12})
    cells["count"] = np.round(np.where(cells["y"], 0.1 + 0.8 * cells["dose"], 0.9 - 0.8 * cells["dose"]) * 100)
    result = fit(cells, weights="count", alpha=0)
    assert result.coefficients["p_value"].item() < 1e-20
    assert (result.predictions.groupby(cells["dose"])["fold"].nunique() == 1).all()
    assert result.test_score == pytest.approx(roc_auc_score(cells["y"], cells["dose"], sample_weight=cells["count"]))


def test_serial_numbers_under_any_name_are_no_features_but_years_and_counts_are():
    rng = np.random.default_rng(0)
    columns = {"pid": 100 + rng.permutation(130)[:100], "year": np.arange(1900, 2000)}
    columns |= {"reads": rng.choice(20_000, 100, replace=False), "y": rng.normal(size=100)}
    data = encoded(pd.DataFrame(columns))
    assert data.roles.identifiers == ["pid"] and data.features.tolist() == ["year", "reads"]


def test_a_measurement_that_defines_the_target_is_not_dropped_as_a_subject():
    rng = np.random.default_rng(0)
    grams = rng.integers(100, 200, 200) * 20
    with pytest.raises(ValueError, match="--keep 'grams'"):
        encoded(pd.DataFrame({"grams": grams, "age": rng.normal(size=200), "y": grams < 2500}))


def test_bands_of_a_measurement_are_labels():
    bands = np.resize(["<=20", "20-50", ">50", "<=20"], 60)
    data = encoded(pd.DataFrame({"size": bands, "y": np.random.default_rng(0).normal(size=60)}))
    assert sorted(data.features) == ["size=20-50", "size=<=20", "size=>50"]


@pytest.mark.parametrize("counter", ["", "rownames", "n"])
def test_samples_are_matched_by_their_ids_and_not_by_row_numbers(counter, tmp_path):
    rng = np.random.default_rng(0)
    rows, ids, x = np.arange(1, 41), rng.permutation(40) + 1, rng.normal(size=40)
    table = pd.DataFrame({"" if counter == "n" else counter: rows, "sample": ids, "x": x})
    table.to_csv(tmp_path / "x.csv", index=False)
    samples = pd.DataFrame({counter: rows, "sample": ids[::-1], "y": x[::-1]})
    samples.to_csv(tmp_path / "samples.csv", index=False)
    np.testing.assert_allclose(encoded(tmp_path / "x.csv", samples=tmp_path / "samples.csv").y, x)
