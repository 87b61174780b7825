"""False selections against their bound, and the coverage of intervals, on simulated correlated designs.

python -m benchmarks.error_control [selection|coverage|skewed|likelihood|likelihood_coverage] [--repeats N]
"""

import argparse

import numpy as np
from scipy import special

import soslasso as sl

N_ROWS, N_FEATURES = 100, 500
DESIGNS = ("independent", "neighbours 0.6", "neighbours 0.9", "blocks of ten 0.7", "all pairs 0.5")


def simulate(rng, design, n_true):
    """Columns and noise of variance 1, and true coefficients of size 0.5 to 1.5 at random places."""
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    correlation = 0 if design == "independent" else float(design.split()[-1])
    if design.startswith("neighbours"):
        for j in range(1, N_FEATURES):
            X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    else:
        size = 10 if design.startswith("blocks") else N_FEATURES
        common = np.repeat(rng.normal(size=(N_ROWS, N_FEATURES // size)), size, axis=1)
        X = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * X
    coef = np.zeros(N_FEATURES)
    coef[rng.choice(N_FEATURES, n_true, replace=False)] = rng.uniform(0.5, 1.5, n_true) * rng.choice([-1, 1], n_true)
    return X, coef


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def mean_and_error(values, digits):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.{digits}f}"


def selection(repeats):
    header("design", "loss", "true features", "bound", "false selections", "share of true found")
    settings = [(design, "squared", 5) for design in DESIGNS]
    for design, loss, n_true in [*settings, (DESIGNS[2], "squared", 0), (DESIGNS[1], "logistic", 5)]:
        rng, false, found = np.random.default_rng(0), [], []
        for _ in range(repeats):
            X, coef = simulate(rng, design, n_true)
            if loss == "squared":
                y = X @ coef + rng.normal(size=N_ROWS)
            else:
                y = rng.random(N_ROWS) < special.expit(2 * X @ coef)
            model = sl.StabilitySelection(loss=loss, random_state=rng).fit(X, y)
            false.append(model.get_support()[coef == 0].sum())
            found.extend(model.get_support()[coef != 0])
        power = f"{np.mean(found):.2f}" if n_true else ""
        row(design, loss, n_true, f"{model.bound_:.2f}", mean_and_error(false, 2), power)


def coverage(repeats):
    header(
        "design",
        "true features",
        "null covered",
        "active covered",
        "Holm: any false",
        "BH: share false",
        "Holm: share of true found",
    )
    for design, n_true in [*((design, 5) for design in DESIGNS), (DESIGNS[1], 15), (DESIGNS[1], 30)]:
        rng, results = np.random.default_rng(0), []
        for _ in range(repeats):
            X, coef = simulate(rng, design, n_true)
            model = sl.DebiasedLasso().fit(X, X @ coef + rng.normal(size=N_ROWS))
            lower, upper = model.confidence_interval().T
            covered, null = (lower <= coef) & (coef <= upper), coef == 0
            holm, bh = model.get_support(), model.get_support(method="bh")
            errors = holm[null].any(), bh[null].sum() / max(bh.sum(), 1)
            results.append([covered[null].mean(), covered[~null].mean(), *errors, holm[~null].mean()])
        *rates, power = np.transpose(results)
        row(design, n_true, *(mean_and_error(rate, 3) for rate in rates), f"{power.mean():.2f}")


def skewed(repeats):
    """The share of data sets with any false discovery, when no feature has an effect."""
    outcomes = {
        "normal": lambda rng, n: rng.normal(size=n),
        "rare counts": lambda rng, n: np.append(rng.poisson(0.1, n - 2), [1, 2]),
        "92% zeros": lambda rng, n: (np.arange(n) < 0.08 * n) * rng.exponential(size=n),
        "log-normal": lambda rng, n: rng.lognormal(size=n),
        "t, 3 df": lambda rng, n: rng.standard_t(3, n),
    }
    header("rows x columns", *outcomes)
    for n, p in (1000, 100), (200, 95), (100, 150):
        rates = []
        for outcome in outcomes.values():
            rng, errors = np.random.default_rng(0), []
            for _ in range(repeats):
                X = rng.binomial(2, np.geomspace(0.002, 0.3, p), (n, p))
                errors.append(sl.DebiasedLasso().fit(X, outcome(rng, n)).get_support().any())
            rates.append(mean_and_error(errors, 3))
        row(f"{n} x {p}", *rates)


def censored(rng, margin, share_of_events):
    time = rng.exponential(np.exp(-margin))
    end = np.quantile(time, share_of_events)
    return sl.Survival(np.minimum(time, end), time <= end)


def cases(rng, margin, share):
    liability = margin + rng.logistic(size=len(margin))
    return liability > np.quantile(liability, 1 - share)


OUTCOMES = {
    "50% cases": ("logistic", lambda rng, m: cases(rng, m, 0.5)),
    "5% cases": ("logistic", lambda rng, m: cases(rng, m, 0.05)),
    "rare counts": ("poisson", lambda rng, m: rng.poisson(0.1 * np.exp(m))),
    "overdispersed": ("poisson", lambda rng, m: rng.poisson(rng.exponential(3 * np.exp(m)))),
    "30% censored": ("cox", lambda rng, m: censored(rng, m, 0.7)),
    "90% censored": ("cox", lambda rng, m: censored(rng, m, 0.1)),
}


def likelihood(repeats):
    """With no effect: the share of data sets with any discovery, and in brackets that of tests below 0.05."""
    header("rows x columns", *OUTCOMES)
    for n, p, kind in (1000, 100, "genotypes"), (200, 300, "genotypes"), (200, 300, "normal"), (2000, 10, "genotypes"):
        cells = []
        for loss, outcome in OUTCOMES.values():
            rng, errors, rates = np.random.default_rng(3), [], []
            for _ in range(repeats):
                frequencies = np.geomspace(0.002, 0.3, p)
                X = rng.normal(size=(n, p)) if kind == "normal" else rng.binomial(2, frequencies, (n, p))
                model = sl.DebiasedLasso(loss=loss).fit(X, outcome(rng, np.zeros(n)))
                errors.append(model.get_support().any())
                rates.append(np.mean(np.delete(model.p_values_, model.unidentified_) < 0.05))
            cells.append(f"{np.mean(errors):.3f} ({np.mean(rates):.3f})")
        row(f"{n} x {p}, {kind}", *cells)


def likelihood_coverage(repeats):
    """400 x 500 columns whose neighbours correlate at 0.6, of which three have effects of 0.5."""
    header("outcome", "null covered", "active covered", "Holm: any false", "Holm: share of true found")
    for name, (loss, outcome) in OUTCOMES.items():
        rng, results = np.random.default_rng(3), []
        for _ in range(repeats):
            X, coef = np.vstack([simulate(rng, DESIGNS[1], 0)[0] for _ in range(4)]), np.zeros(N_FEATURES)
            coef[rng.choice(N_FEATURES, 3, replace=False)] = 0.5
            model = sl.DebiasedLasso(loss=loss).fit(X, outcome(rng, X @ coef))
            lower, upper = model.confidence_interval().T
            covered, null, holm = (lower <= coef) & (coef <= upper), coef == 0, model.get_support()
            results.append([covered[null].mean(), covered[~null].mean(), holm[null].any(), holm[~null].mean()])
        *rates, power = np.transpose(results)
        row(name, *(mean_and_error(rate, 3) for rate in rates), f"{power.mean():.2f}")


PARTS = selection, coverage, skewed, likelihood, likelihood_coverage

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=[part.__name__ for part in PARTS])
    parser.add_argument("--repeats", type=int, default=100)
    arguments = parser.parse_args()
    for part in PARTS:
        if arguments.part in (None, part.__name__):
            part(arguments.repeats)
            print()
