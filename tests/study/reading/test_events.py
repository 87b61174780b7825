import numpy as np
import pandas as pd
import pytest

from tests.study.reading.scanner import write_table


@pytest.mark.parametrize("row", ["n/a\tn/a", "n/a\t1", "50\t-1", "176\t1", "185\t1", "-15\t1", "-500\t1", "1e9\t1"])
def test_an_unusable_event_is_dropped_and_counted(scanner, row):
    scanner.write_runs()
    before = scanner.X()
    scanner.append(2, f"{row}\tface")
    plan = scanner.check()
    assert plan.subjects[0].dropped_trials == 1
    assert "too little of their response in the run: 1." in str(plan)
    assert np.corrcoef(plan.subjects[0].X.ravel(), before.ravel())[0, 1] > 0.999


def test_any_number_of_responses_may_be_missed(scanner):
    scanner.write_runs()
    before = scanner.X()
    for run in (1, 2, 3):
        scanner.append(run, *["n/a\tn/a\tresponse"] * 20)
    np.testing.assert_allclose(scanner.X(), before, atol=1e-4)


def test_one_run_may_be_cut_short_but_not_all_of_them(scanner):
    scanner.write_runs()
    with pytest.raises(ValueError, match=r"Subject 01: .*events\.tsv: 12% of the events.* is tr under \[glm\] right"):
        scanner.check(glm={"tr": 1.45})
    scanner.write(2, scanner.trials(), volumes=55)
    assert scanner.subject().dropped_trials == 5


@pytest.mark.parametrize(("factor", "message"), [(1000, "in seconds"), (np.nan, "no event has an onset")])
def test_a_run_without_usable_times_is_refused(scanner, factor, message):
    scanner.write_runs()
    events = scanner.trials()
    write_table(scanner.file(2, "events.tsv"), events.assign(onset=events.onset * factor))
    with pytest.raises(ValueError, match=rf"run-2_events\.tsv: .*{message}"):
        scanner.check()


def test_an_unknown_duration_is_the_runs_median(scanner):
    scanner.write_runs()
    before, file = scanner.X(), scanner.file(1, "events.tsv")
    file.write_text(file.read_text().replace("15.0\t1.0", "15.0\tn/a"))
    np.testing.assert_array_equal(scanner.X(), before)


@pytest.mark.parametrize(
    "options", [{"float_format": "%.3f"}, {"float_format": "%.2f", "decimal": ",", "sep": ";"}, {"decimal": ","}]
)
def test_a_point_is_always_decimal_and_commas_are_read_too(scanner, options):
    for run in (1, 2, 3):
        scanner.write(run, scanner.trials(first=6.25).assign(rt=1.125 + np.arange(16) % 5 / 4))
    before = scanner.X()
    for run in (1, 2, 3):
        file = scanner.file(run, "events.tsv")
        write_table(file, pd.read_csv(file, sep="\t"), **options)
    np.testing.assert_array_equal(scanner.X(), before)
    np.testing.assert_allclose(
        scanner.subject(target="rt", classes=None, blocks=False).y[:2], [1.125, 1.375], atol=0.01
    )


def test_events_of_different_files_are_not_interleaved_in_time(scanner):
    for run in range(6):
        scanner.write(run, scanner.blocks(np.roll(["face", "house"] * 2, run)).assign(session=run // 2))
    block = scanner.subject(runs="session").block
    assert not np.ptp(block.reshape(24, 12), axis=1).any()


def test_the_row_of_a_blocks_estimate_is_its_first_event(scanner):
    for run in range(3):
        scanner.write(run, scanner.blocks(["face", "house"] * 2))
    np.testing.assert_array_equal(scanner.subject(glm={"estimates": "block"}).rows, 12 * np.arange(12))
