import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix
from scipy.linalg import subspace_angles, toeplitz

from soslasso import Study
from soslasso.study.reading import trials
from soslasso.study.reading.bids import entities
from tests.study.reading.scanner import SHAPE, VOXELS, accuracy, events_table, responses, save, with_rest, write_table

TIMES = 2.0 * np.arange(100)
NOISE = toeplitz(trials.AUTOCORRELATION ** np.arange(100))
DRIFTS = trials.cosine_drifts(TIMES, 0.01)


@pytest.mark.parametrize("hrf", ["glover", "spm"])
def test_the_design_is_nilearns(hrf):
    events = events_table([-4.0, 20.3, 90], [1, 2.5, 20], ["a", "b", "c"])
    design = make_first_level_design_matrix(TIMES, events, hrf, high_pass=0.01, oversampling=200)
    found = trials.event_responses(events.onset.to_numpy(), events.duration.to_numpy(), TIMES, hrf)
    np.testing.assert_allclose(found, design[["a", "b", "c"]], atol=0.02)
    assert DRIFTS.shape[1] == design.shape[1] - 3
    assert subspace_angles(DRIFTS, design.iloc[:, 3:]).max() < 1e-6


def test_an_impulse_has_the_area_of_one_second():
    impulse, second = trials.event_responses(np.array([10.5, 10]), np.array([0, 1]), TIMES, "spm").T
    np.testing.assert_allclose(impulse, second, atol=0.003)


@pytest.mark.parametrize("count", [20, 150])
def test_the_filters_solve_the_penalised_normal_equations(count):
    Z = responses(events_table(np.linspace(5, 180, count), 1.0, "a"), TIMES)
    precision, design = np.linalg.inv(NOISE), np.hstack([Z, DRIFTS])
    gram = design.T @ precision @ design
    energy = np.diag(
        gram[:count, :count] - gram[:count, count:] @ np.linalg.solve(gram[count:, count:], gram[count:, :count])
    )
    expected = np.linalg.solve(gram + np.diag(np.r_[energy, 0 * DRIFTS[0]]), design.T @ precision)[:count]
    expected /= np.diag(expected @ Z)[:, None]
    np.testing.assert_allclose(trials.trial_filters(Z, DRIFTS, np.zeros(count, bool)), expected, atol=1e-9)


def test_compared_events_have_one_noise_and_one_gain_for_what_they_share():
    rng = np.random.default_rng(0)
    Z = responses(events_table(rng.uniform(0, 180, 30), rng.uniform(0.2, 6, 30), "a"), TIMES)
    compared = np.arange(30) < 20
    filters = trials.trial_filters(Z, DRIFTS, compared)[compared]
    assert np.ptp(np.diag(filters @ NOISE @ filters.T)) < 1e-9
    assert np.ptp(filters @ Z[:, compared].sum(axis=1)) < 1e-9
    assert np.abs(filters @ DRIFTS).max() < 1e-9


def test_each_trials_size_is_recovered_through_drift_and_motion(scanner):
    scanner.patterns, sizes = {}, scanner.rng.uniform(-100, 100, (3, 16, VOXELS))
    for run, own in enumerate(sizes):
        events, motion = scanner.trials(gap=18), scanner.rng.normal(size=(160, 1))
        drift = 300 * np.cos(np.pi * (np.arange(160)[:, None] + 0.5) / 160)
        scanner.write(
            run, events, volumes=160, extra=responses(events, 2.0 * np.arange(160)) @ own + 300 * motion + drift
        )
        write_table(scanner.file(run, "confounds.tsv"), {"trans_x": motion[:, 0]})
    found = scanner.X({"confounds": "*/*/*confounds.tsv"}).ravel()
    assert np.corrcoef(found, sizes.ravel())[0, 1] > 0.97
    assert np.polyfit(sizes.ravel(), found, 1)[0] == pytest.approx(1, abs=0.03)


def test_estimates_of_trials_do_not_depend_on_their_classes(scanner):
    scanner.write_runs()
    before = scanner.X()
    write_table(scanner.file(2, "events.tsv"), scanner.trials())
    np.testing.assert_array_equal(scanner.X(), before)


DESIGNS = {
    "picture by picture": lambda scanner: scanner.blocks(scanner.rng.permutation(["face", "house"] * 2)),
    "rows for rest": lambda scanner: with_rest(scanner.trials(24, 6.0), 178),
    "more events than volumes": lambda scanner: scanner.blocks(["face", "house"] * 3, 24, 0.5),
    "a tone at each onset": lambda scanner: pd.concat([each := scanner.trials(), each.assign(trial_type="tone")]),
    "each event twice": lambda scanner: pd.concat([scanner.trials()] * 2),
    "impulses": lambda scanner: scanner.trials().assign(duration=0),
    "overlapping": lambda scanner: scanner.trials(32, 4.5).assign(duration=6),
    "an event as long as the run": lambda scanner: pd.concat([scanner.trials(), events_table([-50], 300, "task")]),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_is_decoded(scanner, design):
    wanted = 0
    for run in range(4):
        scanner.write(run, events := DESIGNS[design](scanner))
        wanted += events.trial_type.isin(["face", "house"]).sum()
    subject = scanner.subject()
    assert len(subject.y) == wanted
    assert accuracy(subject) > 0.9


@pytest.mark.parametrize("estimates", ["trial", "condition"])
def test_a_class_is_not_told_by_its_durations_or_its_number_of_trials(scanner, estimates):
    scanner.patterns["house"] = scanner.patterns["face"]
    for run in range(30 if estimates == "condition" else 8):
        faces = scanner.rng.permutation(20) < 5
        scanner.write(
            run, events_table(6 + 8.0 * np.arange(20), np.where(faces, 0.5, 4), np.where(faces, "face", "house"))
        )
    assert abs(accuracy(scanner.subject(glm={"estimates": estimates})) - 0.5) < 0.15


def test_a_flat_voxel_stays_flat_and_an_incomplete_one_is_left_out(scanner):
    scanner.write_runs()
    series = scanner.rng.normal(size=(*SHAPE, 90))
    series[0, 0, 0], series[0, 0, 1, 40] = 1234.567, np.inf
    save(scanner.file(1, "bold.nii"), series, 2)
    subject = scanner.subject()
    assert not subject.X[:16, 0].any()
    assert len(subject.incomplete) == 1


def test_blocks_and_conditions_get_one_estimate_each(scanner):
    kinds = ["face", "face", "cat", "house", "face", "house"]
    for run in range(4):
        pictures = scanner.blocks(kinds, 6).assign(good=np.arange(36) != 0, block=np.arange(36) // 3)
        presses = pictures.assign(onset=pictures.onset + 0.7, trial_type="press")
        scanner.write(run, pd.concat([pictures, presses]).sort_values("onset"))
    blocks = scanner.subject(glm={"estimates": "block"})
    np.testing.assert_array_equal(blocks.y, [0, 0, 1, 0, 1] * 4)
    assert not blocks.has_blocks
    assert accuracy(blocks) == 1
    assert len(scanner.X(glm={"estimates": "block"}, blocks="block")) == 40
    conditions = scanner.subject(glm={"estimates": "condition"}, include="good")
    np.testing.assert_array_equal(conditions.y, [0, 1] * 4)
    difference = (conditions.X[::2] - conditions.X[1::2]).mean(axis=0)
    assert np.corrcoef(difference, scanner.patterns["face"] - scanner.patterns["house"])[0, 1] > 0.95


def test_blocks_may_meet_but_are_not_cut_out_of_a_random_order(scanner):
    for run in range(3):
        scanner.write(run, scanner.blocks(["face", "house"] * 3, rest=0))
    assert len(scanner.X(glm={"estimates": "block"})) == 18
    scanner.write(1, scanner.trials(40, 4.0))
    with pytest.raises(ValueError, match=r"run-1_events\.tsv: .* needs a block design"):
        scanner.check(glm={"estimates": "block"})


@pytest.mark.parametrize(("published", "rest"), [(True, False), (False, True)])
def test_haxby_picture_by_picture_and_with_rows_for_rest(shared, tmp_path, published, rest):
    haxby = shared / "data/fmri/haxby"
    for file in (shared / "data/more/bids/ds105/sub-1/func" if published else haxby / "runs").glob("*_events.tsv"):
        if rest:
            write_table(tmp_path / file.name, with_rest(pd.read_csv(file, sep="\t"), 302.5))
        else:
            (tmp_path / file.name).write_bytes(file.read_bytes())
    subject = {"id": "s1", "mask": "mask.nii.gz", "images": "runs/*_bold.nii.gz", "events": tmp_path / "*.tsv"}
    result = Study({"target": "trial_type", "classes": ["face", "house"], "subjects": [subject]}, haxby).run(jobs=1)
    assert result.summary["test_score"] >= 0.9


@pytest.mark.parametrize(
    ("name", "tr", "volumes", "count", "classes"),
    [("ds105", 2.5, 121, 71, ["face", "house"]), ("ds001", 2, 300, 12, ["control_pumps_demean", "pumps_demean"])],
)
def test_every_published_events_file_is_estimated(shared, scanner, name, tr, volumes, count, classes):
    """The images have no TR of their own: it comes from the data set's top-level sidecar."""
    root, patterns = shared / "data/more/bids" / name, np.array(list(scanner.patterns.values()))
    files, usable = sorted(root.glob("sub-*/func/*_events.tsv")), 0
    for file in files:
        events = pd.read_csv(file, sep="\t").query("trial_type in @classes")
        signal = responses(events, tr * np.arange(volumes)) @ patterns[events.trial_type.map(classes.index)]
        series = signal + scanner.rng.normal(size=signal.shape)
        save(scanner.folder / file.name.replace("events.tsv", "bold.nii"), series.T.reshape(*SHAPE, -1))
        usable += np.count_nonzero(events.onset <= tr * (volumes - 1) - 4)
    paths = {"images": "sub-{subject}_*.nii", "events": root / "sub-{subject}/func/*_events.tsv"}
    plan = scanner.check(paths | {"id": sorted({entities(file.name)["sub"] for file in files})}, classes=classes)
    assert len(files) == count
    assert sum(len(subject.y) for subject in plan.subjects) == usable
    assert min(map(accuracy, plan.subjects)) > 0.85
