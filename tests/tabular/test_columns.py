"""Which rows and columns are used, in `fit_table` and in predictions."""

import numpy as np
import pandas as pd
import pytest

import soslasso as sl
from soslasso.tabular import TableModel


def test_identifiers_are_left_out_and_named(frame, fit):
    random = np.random.default_rng(0)
    table = frame.assign(
        n=np.arange(1, 61),
        tube=[f"T{row}" for row in range(60)],
        sample_id=random.permutation(60) + 1000,
        remarks="checked",
        blank=np.nan,
        ID2=random.normal(size=60),
        grade=random.integers(5, size=60),
    )
    result = fit(table, alpha=0.1)
    assert result.model.features == [*"abcde", "ID2", "grade"]
    assert "identifiers (--keep uses one): 'sample_id', 'n', 'tube'" in str(result)
    assert result.predictions["id"].tolist() == table["sample_id"].astype(str).tolist()
    assert "n" in fit(table, alpha=0.1, keep="n").model.features
    assert "grade=4" in fit(table, alpha=0.1, categorical="grade").model.features


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("y", [0, 1], "classification"),
        ("y", ["a", "b", "c"], "classification"),
        ("Class", [1, 2, 3], "classification"),
        ("y", [0.5, 1, 2], "regression"),
    ],
)
def test_the_kind_of_target_is_stated(frame, fit, name, values, kind):
    result = fit(frame.drop(columns="y").assign(**{name: np.resize(values, 60)}), name, alpha=0.1)
    assert result.summary["kind"] == kind
    assert str(result).startswith(kind.capitalize())


def test_few_whole_values_get_a_warning(frame, fit):
    with pytest.warns(UserWarning, match="--kind classification"):
        assert fit(frame.assign(y=np.arange(60) % 4), alpha=0.1).summary["warnings"]


def test_slips_are_placed(frame, fit):
    with pytest.raises(ValueError, match=r"row 60, column 'y' \('yse'\)"):
        fit(frame.assign(y=["no"] * 30 + ["yes"] * 29 + ["yse"]))
    with pytest.raises(ValueError, match=r"row 1, column 'c' \('lost'\).*--categorical"):
        fit(frame.assign(c=["lost", *frame["c"][1:]]), missing="impute")
    with pytest.warns(UserWarning, match="may be a spreadsheet's dates: 'visit'"):
        fit(frame.assign(visit=44_000 + 3 * np.arange(60)), alpha=0.1)
    with pytest.warns(UserWarning, match="one row only.*site=nrth"):
        fit(frame.assign(site=["north"] * 30 + ["south"] * 29 + ["nrth"]), alpha=0.1)


def test_missing_values(frame, fit):
    gappy = frame.copy()
    gappy.loc[4, "a"] = gappy.loc[9, "y"] = np.nan
    with pytest.raises(ValueError, match=r"row 5, column 'a'; row 10, column 'y'.*--missing drop"):
        fit(gappy)
    dropped = fit(gappy, missing="drop")
    pd.testing.assert_frame_equal(dropped.coefficients, fit(frame.drop([4, 9])).coefficients)
    assert set(range(1, 61)) - set(dropped.predictions["row"]) == {5, 10}
    assert fit(gappy, missing="impute").summary["n_rows"] == 59
    with pytest.raises(ValueError, match="row 5, column 'a'"):
        dropped.model.predict(gappy)
    with pytest.warns(UserWarning, match="no prediction: 1"):
        assert dropped.model.predict(gappy, missing="drop")["prediction"].isna().tolist() == [r == 4 for r in range(60)]


def test_a_label_that_is_only_in_dropped_rows_is_not_known(frame, fit):
    frame["site"] = ["west"] * 3 + ["north", "south", "east"] * 19
    frame.loc[:2, "a"] = np.nan
    assert "site=west" not in fit(frame, missing="drop", alpha=0.1).model.features


def test_features_in_rows_with_a_samples_file(frame, fit, tmp_path):
    frame.index = [f"S-{row}" for row in range(60)]
    frame["batch"] = np.resize(["one", "two"], 60)
    genes = frame[[*"abcde"]].T.rename(columns=lambda name: name.replace("-", "."))
    genes.insert(0, "description", "a gene")
    genes.to_csv(tmp_path / "genes.tsv", sep="\t")
    samples = frame[["batch", "y"]].assign(outcome_later=frame["y"])[::-1]
    options = {"features_in_rows": True, "unpenalized": "batch"}
    result = fit(tmp_path / "genes.tsv", samples=samples, **options)
    expected = fit(frame, unpenalized="batch")
    pd.testing.assert_frame_equal(result.coefficients, expected.coefficients)
    predicted = result.model.predict(tmp_path / "genes.tsv", samples=samples)
    np.testing.assert_allclose(predicted["prediction"], expected.model.predict(frame)["prediction"])
    with pytest.raises(ValueError, match=r"no row for 'S\.59'"):
        fit(tmp_path / "genes.tsv", samples=samples[1:], **options)
    assert fit(tmp_path / "genes.tsv", samples=samples[1:], missing="drop", **options).summary["n_rows"] == 59
    with pytest.raises(ValueError, match="more than one sample named"):
        fit(tmp_path / "genes.tsv", samples=pd.concat([samples, samples[:1]]), **options)
    with pytest.raises(ValueError, match="--features-in-rows"):
        fit(tmp_path / "genes.tsv", samples=samples)


def test_a_sample_is_never_taken_for_the_feature_names(frame, fit):
    turned = frame.T.reset_index(drop=True)
    with pytest.raises(ValueError, match="no column of feature names"):
        fit(turned, features_in_rows=True)
    result = fit(turned.assign(gene=list(frame)), features_in_rows=True, alpha=0.1)
    pd.testing.assert_frame_equal(result.coefficients, fit(frame, alpha=0.1).coefficients)


def test_predictions_match_columns_by_name(frame, fit):
    frame["site"] = np.where(frame["y"] > 0, "north", "south")
    model = fit(frame, alpha=0.2).model
    expected = model.predict(frame)["prediction"]
    retyped = frame.assign(site=frame["site"].str.upper(), extra="?").iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(model.predict(retyped)["prediction"], expected)
    np.testing.assert_allclose(model.predict(frame[7:8])["prediction"], expected[7:8])
    with pytest.warns(UserWarning, match="lacks 'e', which the model does not need"):
        np.testing.assert_array_equal(model.predict(frame.drop(columns="e"))["prediction"], expected)
    with pytest.raises(ValueError, match="needs: 'a', 'site'"):
        model.predict(frame.drop(columns=["a", "site"]))
    with pytest.raises(ValueError, match=r"not seen the label at row 1, column 'site' \('west'\)"):
        model.predict(frame.assign(site="west"))


def test_similar_names_do_not_stand_in_for_each_other(frame, fit):
    twins = frame.rename(columns={"b": "A"})
    with pytest.raises(ValueError, match="needs: 'A'"):
        fit(twins, alpha=0.1).model.predict(twins.drop(columns="A"))
    frame.index = [f"s{row}" for row in range(60)]
    with pytest.raises(ValueError, match="'Y', named like the target"):
        fit(frame.rename(columns={"y": "Y"}), samples=frame[["y"]])
    result = fit(frame.drop(columns="y"), samples=frame[["y"]].assign(A=0.0), alpha=0.1)
    pd.testing.assert_frame_equal(result.coefficients, fit(frame, alpha=0.1).coefficients)


def test_an_empty_model_predicts_the_mean(frame, fit):
    assert fit(frame, alpha=100).model.predict(frame)["prediction"].tolist() == pytest.approx([frame["y"].mean()] * 60)


def test_a_saved_estimator_predicts_tables(frame, tmp_path):
    X = frame.drop(columns="y")
    estimator = sl.SparseClassifier(alpha=0.05).fit(X, np.where(frame["y"] > 0, "up", "down"))
    sl.save(estimator, tmp_path / "model")
    predicted = TableModel.load(tmp_path / "model").predict(frame.iloc[:, ::-1])
    np.testing.assert_allclose(predicted[["probability_down", "probability_up"]], estimator.predict_proba(X))
    sl.save(sl.Lasso().fit(X.to_numpy(), frame["y"]), tmp_path / "model")
    with pytest.raises(ValueError, match="does not know its columns' names"):
        TableModel.load(tmp_path / "model")


@pytest.mark.parametrize("code", ["-999", -999, "-999.00"])
def test_a_missing_value_code_matches_by_value_and_stays_with_the_model(frame, fit, tmp_path, code):
    gappy = frame.copy()
    gappy.loc[[0, 7], "a"] = np.nan
    gappy.fillna(-999).to_csv(tmp_path / "coded.csv", index=False)
    assert "-999.0," in (tmp_path / "coded.csv").read_text()
    expected = fit(gappy, missing="impute", alpha=0.1).model.predict(gappy)
    reading = sl.ReadOptions(missing=[code])
    fit(tmp_path / "coded.csv", missing="impute", alpha=0.1, reading=reading, out=tmp_path / "out")
    pd.testing.assert_frame_equal(sl.load(tmp_path / "out").predict(tmp_path / "coded.csv"), expected)


def test_labels_kept_apart_by_case_stay_apart_in_predictions(frame, fit):
    table = frame.assign(allele=["T", "t"] * 30, y=frame["y"] + [0, 10] * 30)
    model = fit(table, alpha=0.01, reading=sl.ReadOptions(keep_case=True)).model
    assert np.abs(model.predict(table)["prediction"] - table["y"]).max() < 2


@pytest.mark.parametrize("parquet", [False, True])
def test_a_declared_categorical_is_labels_though_it_holds_numbers(frame, fit, tmp_path, parquet):
    table = frame.assign(site=pd.Categorical([1, 2, 3] * 20), y=pd.Categorical([4, 4, 5, 5, 6, 6] * 10))
    table.to_parquet(tmp_path / "table.parquet")
    result = fit(tmp_path / "table.parquet" if parquet else table, alpha=0.1)
    assert result.model.features[-3:] == ["site=1", "site=2", "site=3"]
    assert result.model.classes == ("4", "5", "6")


@pytest.mark.parametrize("footer", [["Mean", "SD"], ["N", "Median", "Min", "Max"], ["Std. Dev.", "S.E.M."]])
def test_rows_of_statistics_are_refused(frame, fit, tmp_path, footer):
    names, file = [f"s{row}" for row in range(60 - len(footer))], tmp_path / "table.csv"
    frame.set_axis([*names, *footer]).to_csv(file)
    with pytest.raises(ValueError, match="sums up the rows above it"):
        fit(file)
    frame.set_axis([*names, *["MAX", "SD", "N", "CV"][: len(footer)]]).to_csv(file)
    assert fit(file, alpha=0.1).summary["n_rows"] == 60


@pytest.fixture
def visits():
    """Thirty subjects of four nearly equal rows, whose classes are pure chance."""
    random = np.random.default_rng(1)
    X = random.normal(size=(30, 20)).repeat(4, axis=0) + 0.01 * random.normal(size=(120, 20))
    return pd.DataFrame(X).add_prefix("x").assign(y=random.permutation(["ill", "well"] * 15).repeat(4))


@pytest.mark.parametrize("name", ["Patient #", "subject_nr", "USUBJID", "RID", "record_id", "sub", "cell_line", "x_id"])
def test_repeated_subjects_stay_together_under_any_name(visits, fit, name):
    subjects = np.arange(30).repeat(4)
    ids = [f"c{subject}" for subject in subjects] if name in ("sub", "cell_line") else subjects + 100
    result = fit(visits.assign(**{name: ids}), alpha=0.02)
    assert result.summary["groups"] == name and len(result.model.features) == 20
    assert (result.predictions.groupby(subjects)["fold"].nunique() == 1).all()
    assert result.summary["test_score"] < 0.8


def test_many_labels_that_do_not_fix_the_target_are_features(visits, fit):
    result = fit(visits.assign(town=[f"t{row % 12}" for row in range(120)]), alpha=0.02)
    assert result.summary["groups"] is None and "town=t3" in result.model.features


@pytest.mark.parametrize("penalty", ["least-squares", "bayesian"])
def test_grouped_rows_get_no_intervals(frame, fit, tmp_path, penalty):
    with pytest.warns(UserWarning, match="need independent rows, and 'patient' repeats"):
        result = fit(frame.assign(patient=np.arange(60) // 3), penalty=penalty, out=tmp_path / "out")
    assert not {"lower", "p_value"} & set(result.coefficients)


def test_own_folds_do_not_hide_repeated_subjects(frame, fit):
    table = frame.assign(patient=np.arange(60) // 3, fold=np.arange(60) % 3)
    with pytest.raises(ValueError, match="independent rows, but 'patient' repeats"):
        fit(table, folds="fold", debias=True)
    with pytest.warns(UserWarning, match="score is not that for a new patient"):
        fit(table, folds="fold", alpha=0.1)
