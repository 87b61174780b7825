"""Small seeded problems for the tests of estimators and tuning."""

import numpy as np


def regression(n=60, p=10, seed=0, noise=0.5):
    """Columns of uneven scale and mean, of which the first three count."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) * rng.uniform(0.5, 2, p) + rng.standard_normal(p)
    return X, 1 + X[:, :3] @ [2, -1.5, 1] + noise * rng.standard_normal(n)


def classification(n=60, p=10, seed=0, labels=("no", "yes")):
    X, y = regression(n, p, seed, noise=2)
    edges = np.quantile(y, np.linspace(0, 1, len(labels) + 1)[1:-1])
    return X, np.array(labels)[np.digitize(y, edges)]


def counts(n=80, p=6, seed=0):
    """X, counts, and the log of each row's exposure."""
    rng = np.random.default_rng(seed)
    X, offset = rng.standard_normal((n, p)), np.log(rng.uniform(1, 5, n))
    return X, rng.poisson(np.exp(0.6 * X[:, 0] - 0.4 * X[:, 1] + offset)), offset


def tasks(make=regression, shapes=((40, 6), (50, 8))):
    pairs = [make(n, p, seed) for seed, (n, p) in enumerate(shapes)]
    return [X for X, _ in pairs], [y for _, y in pairs]
