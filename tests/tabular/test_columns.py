"""Which rows and columns are used, in `fit_table` and in predictions."""

import warnings

import numpy as np
import pandas as pd
import pytest

import soslasso as sl
from soslasso.tabular import TableModel
from soslasso.tabular.encoded import EncodedTable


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


def encoded(table, target="y", samples=None, reading=None, **options):
    return EncodedTable(table, samples, reading or sl.ReadOptions(), sl.tabular.Settings(target, **options))


@pytest.mark.parametrize("spelling", ["%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%Y-%m-%d %H:%M", "%b-%y", None])
@pytest.mark.parametrize("n_dates", [2, 6, 60])
def test_dates_are_left_out(frame, spelling, n_dates):
    days = pd.date_range("2021-01-04", periods=n_dates, freq="40D").repeat(60 // n_dates)
    data = encoded(frame.assign(seen=days.strftime(spelling) if spelling else days))
    assert [column.name for column in data.columns] == [*"abcde"]
    assert "Left out as dates (--keep uses one, as a count of days): 'seen'." in data.notes


def test_a_kept_date_is_a_count_of_days(frame, fit, tmp_path):
    days = pd.date_range("2021-01-01", periods=60)
    table = frame.assign(seen=days.strftime("%d/%m/%Y"), y=frame["y"] + 3.0 * np.arange(60))
    fit(table, keep="seen", penalty="least-squares", out=tmp_path / "out")
    model = sl.load(tmp_path / "out")
    assert model.coef[0, 0, -1] == pytest.approx(3, abs=0.02)
    later = model.predict(table.assign(seen=days + pd.Timedelta(days=100)))["prediction"]
    np.testing.assert_allclose(later - model.predict(table)["prediction"], 100 * model.coef[0, 0, -1])
    with pytest.raises(ValueError, match="'seen' holds dates"):
        fit(table, "seen")


def test_categories_keep_their_order_and_options_change_it(frame, fit, tmp_path):
    arm = pd.Categorical(np.resize(["placebo", "low", "high"], 60), ["placebo", "low", "high"])
    state = pd.Categorical(np.where(frame["y"] > 0, "ill", "well"), ["well", "ill"])
    table = frame.assign(arm=arm, y=state)
    model = fit(table, alpha=0.05, unpenalized="arm").model
    assert (model.classes, model.features[-2:]) == (("well", "ill"), ["arm=low", "arm=high"])
    fit(table, alpha=0.05, unpenalized="arm", positive="Well", reference={"Arm": "high"}, out=tmp_path / "out")
    turned = sl.load(tmp_path / "out")
    assert (turned.classes, turned.features[-2:]) == (("ill", "well"), ["arm=placebo", "arm=low"])
    assert model.coef[0, 0, 0] > 0
    np.testing.assert_allclose(turned.coef[0, 0, :5], -model.coef[0, 0, :5], atol=1e-3)
    plain = table.astype({"arm": str, "y": str})
    np.testing.assert_allclose(
        turned.predict(plain)["probability_ill"], model.predict(plain)["probability_ill"], atol=1e-3
    )


def test_a_reference_makes_numbers_labels(frame):
    table = frame.assign(dose=np.resize([0, 5, 10], 60), y=np.resize([0, 1], 60))
    data = encoded(table, reference=["dose=5.0"], positive=0)
    assert (data.columns[-1].features, data.classes) == (["dose=0", "dose=10"], ("1", "0"))
    assert encoded(table, reference="y=1").classes == ("1", "0")


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("two", {"positive": "maybe"}, "names 'maybe', but the labels of 'two' are 'no', 'yes'"),
        ("three", {"positive": "p"}, "is for two classes"),
        ("y", {"positive": "1"}, "is for classification"),
        ("two", {"positive": "yes", "reference": "two=yes"}, "cannot be both"),
        ("y", {"reference": "three=s"}, "--reference names 's'"),
        ("y", {"reference": "three"}, "such as arm=placebo"),
        ("y", {"reference": "three=p", "drop": "three"}, "cannot be a feature"),
    ],
)
def test_a_class_or_reference_that_cannot_apply(frame, target, options, cause):
    with pytest.raises(ValueError, match=cause):
        encoded(frame.assign(two=["no", "yes"] * 30, three=[*"pqr"] * 20), target, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "turned"])
def test_dropped_columns_cannot_cause_a_refusal(frame, tmp_path, form):
    frame = (frame.rank() / 7 + 1).map("{:.3f}".format)  # none of these shows its decimal mark
    junk = {
        "dirty": ["lost", "<5", *range(58)],
        "ambiguous": ["1,234", "2,5", "3,5"] * 20,
        "infinite": np.inf,
        "gaps": [np.nan, 1] * 30,
        "far": [-999, *range(59)],
        "lists": [[1, 2]] * 60,
        "records": [{"key": 1}] * 60,
        "raw": [b"\xff"] * 60,
    }
    table = frame.assign(**junk).astype({"dirty": str})
    if form != "parquet":
        table = pd.concat([table, table[["gaps"]], table[["raw"]]], axis=1)
    source = table if form == "frame" else tmp_path / "table"
    if form == "parquet":
        table.to_parquet(source)
    elif form == "csv":
        table.to_csv(source, index=False)
    elif form == "turned":
        table.rename("s{}".format).T.to_csv(source)
    data = encoded(source, drop=list(junk), features_in_rows=form == "turned")
    np.testing.assert_array_equal(data.X, frame[[*"abcde"]].to_numpy(float))


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(
    ("usual", "far", "count"),
    [
        ((20, 80), -200, 12),
        ((20, 80), 999, 2),
        ((600, 2000), -200, 5),
        ((20, 80), 99, 6),
        ((1, 6), 99, 1),
        ((150, 190), 1750, 1),
        ((150, 190), 17, 1),
        ((20, 80), 5000, 35),
    ],
)
def test_far_values_are_pointed_out(frame, column, usual, far, count):
    values = np.random.default_rng(0).integers(*usual, 60)
    values[4 : 4 + count] = far
    with pytest.warns(UserWarning, match=rf"{far} at row 5, column '{column}'.*--na"):
        encoded(frame.assign(**{column: values}), kind="regression")
    with warnings.catch_warnings(action="error"):
        reading = sl.ReadOptions(missing=[far])
        encoded(frame.assign(**{column: values}), reading=reading, missing="drop", kind="regression")


@pytest.mark.filterwarnings("error::UserWarning")
def test_usual_spreads_are_not_far(frame):
    random = np.random.default_rng(0)
    encoded(
        frame.assign(
            dose=np.resize([0, 1, 10, 100, 1000], 60),
            rare=np.eye(60)[0],
            mood=random.integers(-1, 3, 60),
            skewed=random.lognormal(size=60),
            visits=random.poisson(0.5, 60),
            digit=random.integers(10, size=60),
        )
    )


def test_a_repeated_zero_below_the_rest_is_pointed_out(frame):
    with pytest.warns(UserWarning, match=r"0 at row 1, column 'x' \(and in 5 more\)"):
        encoded(frame.assign(x=np.where(np.arange(60) % 10, np.linspace(50, 90, 60), 0)))


def test_long_tails_in_many_columns_are_not_slips_but_a_shared_code_is(frame):
    genes = pd.DataFrame(np.random.default_rng(0).standard_cauchy(size=(60, 100))).assign(y=frame["y"])
    with warnings.catch_warnings(action="error"):
        encoded(genes)
    genes.iloc[7, :20] = -99999
    with pytest.warns(UserWarning, match="used: -99999 at row 8, column '0'"):
        encoded(genes)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["golub", "p53_pathways", "riboflavin"])
def test_real_genes_hold_no_slips(shared, name):
    data = np.load(shared / f"data/regression/{name}.npz")
    assert encoded(pd.DataFrame(data["X"]).assign(y=data["y"])).roles.left_out == []


def test_a_frames_columns_may_be_named_by_numbers(frame):
    data = encoded(frame.set_axis(range(6), axis=1), 5, drop=0, unpenalized=[1])
    assert (data.features.tolist(), data.forced.tolist()) == ([*"1234"], [True, False, False, False])
    np.testing.assert_array_equal(data.y, frame["y"])


def test_a_cell_of_the_samples_file_is_placed_in_that_file(frame, tmp_path):
    frame.index = [f"s{row}" for row in range(60)]
    frame[["y"]].astype(object).mask(frame[["y"]] == frame["y"]["s0"], "lost")[::-1].to_csv(tmp_path / "outcome.csv")
    with pytest.raises(ValueError, match=r"outcome\.csv: a number is needed at row 61, column 'y' \('lost'\)"):
        encoded(frame.drop(columns="y").T, samples=tmp_path / "outcome.csv", features_in_rows=True)


def test_the_order_of_the_columns_does_not_change_a_fit(frame, fit):
    table = frame.assign(city=np.resize([*"pqrs"], 60), y=frame["y"] + np.resize([0, 1, 0, 0], 60))
    forth, back = (
        fit(own, alpha=0.02).coefficients.set_index("feature")["coefficient"] for own in (table, table.iloc[:, ::-1])
    )
    np.testing.assert_allclose(forth, back[forth.index], rtol=0, atol=1e-6)


@pytest.mark.filterwarnings("ignore:These labels are in one row only")
def test_sparse_indicators_fit_as_dense_ones_do(fit, monkeypatch):
    from soslasso.tabular import encoded

    random = np.random.default_rng(0)
    zone, x = random.integers(110, size=500), random.normal(3, 1, size=500)
    frame = pd.DataFrame({"zone": [f"z{at}" for at in zone], "x": x, "y": x + zone % 5 + random.normal(size=500)})
    quick = fit(frame, alpha=0.02, keep="zone")
    monkeypatch.setattr(encoded, "_SPARSE_FROM", 1000)
    plain = fit(frame, alpha=0.02, keep="zone")
    assert len(plain.selected) > 100
    np.testing.assert_allclose(quick.model.coef, plain.model.coef, atol=1e-5)
    np.testing.assert_allclose(quick.model.means, plain.model.means)
    np.testing.assert_allclose(quick.predictions["prediction"], plain.predictions["prediction"], atol=1e-2)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_a_table_can_be_tested_on_a_split(fit, frame, penalty, tmp_path):
    result = fit(frame, validation="split", penalty=penalty, out=tmp_path / "out")
    assert result.summary["split"] == {"train": 20, "tune": 20, "test": 20}
    assert len(result.predictions) == 20 and result.test_score > 0.7
