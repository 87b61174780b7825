import numpy as np
import pytest

from soslasso import Study
from soslasso.datasets import simulate_study


def test_the_signal_shares_regions_but_not_voxels_or_signs():
    study = simulate_study(6, n_runs=40, effect=1.0)
    truth = np.array(study.truth)
    assert (np.count_nonzero(truth, axis=1) == 24).all()
    assert 60 < np.count_nonzero(truth.any(axis=0)) < 150
    assert ((truth > 0).any(axis=0) & (truth < 0).any(axis=0)).sum() > 5
    X, place = study.X[0], study.y[0] == "place"
    np.testing.assert_allclose(X[place].mean(axis=0) - X[~place].mean(axis=0), truth[0], atol=0.4)


def test_the_files_hold_the_arrays(tmp_path):
    study = simulate_study(2, n_runs=3)
    subject = Study.from_toml(study.write(tmp_path)).check().subjects[1]
    np.testing.assert_array_equal(subject.X, study.X[1])
    np.testing.assert_array_equal(subject.xyz, study.coordinates[1])
    np.testing.assert_array_equal(subject.y, study.y[1] == "place")
    with pytest.raises(FileExistsError):
        study.write(tmp_path)
