"""Random awkward tables and options: each gives a model that predicts, or a message of our own."""

import os

import numpy as np
import pandas as pd
import pytest

import soslasso as sl

PENALTIES = ["lasso"] * 4 + ["elastic-net", "ridge", "group", "sos", "mcp", "least-squares", "basis-pursuit"]


def column(random, n):
    values = random.choice(
        [
            lambda: random.normal(size=n) * 10.0 ** random.integers(-8, 9),
            lambda: random.normal(size=n),
            lambda: random.integers(random.integers(1, 5), size=n),
            lambda: random.choice([*"abcd"][: random.integers(1, 5)], n),
            lambda: np.arange(n) == 0,
            lambda: [f"r{row}" for row in range(n)],
        ]
    )()
    return pd.Series(values).mask(random.random(n) < random.choice([0, 0, 0, 0.1, 0.9]))


def case(seed):
    random = np.random.default_rng(seed)
    n = random.choice([3, 6, 15, 40, 40])
    frame = pd.DataFrame({name: column(random, n) for name in ["y", *"abcde"[: random.integers(1, 6)]]})
    options = {
        "penalty": random.choice(PENALTIES),
        "missing": random.choice(["drop", "impute"]),
        "n_folds": 3,
    }
    extras = {
        "alpha": 0.1,
        "stability": True,
        "debias": True,
        "repeats": 2,
        "unpenalized": "a",
        "rule": "1se",
    }
    options |= {name: value for name, value in extras.items() if random.random() < 0.12}
    for role in ("task", "folds", "groups", "weights"):
        if random.random() < 0.12:
            frame[role], options[role] = random.integers(random.integers(1, 6), size=n), role
    return frame, options


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(40 * int(os.environ.get("SOSLASSO_FUZZ", 1))))
def test_a_model_or_a_message(seed, tmp_path):
    frame, options = case(seed)
    try:
        result = sl.fit_table(frame, "y", jobs=1, **options)
    except ValueError as error:
        origin = error.__traceback__
        while origin.tb_next:
            origin = origin.tb_next
        assert origin.tb_frame.f_globals["__name__"].startswith("soslasso")
        assert str(error).endswith((".", "?")), "NumPy's messages have no full stop"
        return
    assert result.predictions["prediction"].notna().all()
    assert "Held-out" in str(result)
    sl.save(result.model, tmp_path / "model")
    used = frame.iloc[result.predictions["row"].unique() - 1]
    assert sl.load(tmp_path).predict(used)["prediction"].notna().all()
