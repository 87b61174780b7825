"""Error rates and power of the evidence test, through the whole workflow with tuning.

    python -m benchmarks.study_evidence null|signal|covariates|sizes [--studies N] [--seed 0] [--keep FILE]

"null" has no signal, in designs of 6 to 27 subjects and of one. "signal" sets the evidence map beside the permutation
map of weights. In "covariates", the only signal is reaction time.
"sizes" weights an atlas's unequal regions in both ways.
"""

import numpy as np
from scipy import stats

from benchmarks import study_null
from benchmarks.study_files import folded_sheet, matrix_study, mesh_study
from benchmarks.study_null import LEVEL, PERMUTATIONS, noise, rate, shuffled_within
from benchmarks.study_runs import run_numbered, study_arguments

MODEL = {"l1_ratio": [0.1, 0.9], "n_alphas": 5, "alpha_min_ratio": 0.08, "tol": 1e-3}
# On noise, tuning mostly picks the empty model, which has no evidence. So every other null study has no such choice.
NULL_MODELS = ({"n_alphas": 3, "alpha_min_ratio": 0.3}, {"alphas": [0.12, 0.08]})
SIDE = 14
XYZ = np.indices((SIDE, SIDE)).reshape(2, -1).T * 4.0
REGION, ELSEWHERE = np.array([12.0, 12.0]), np.array([40.0, 40.0])
NEAR_MM = 12
MESH = folded_sheet(8, 6, 5.0)


def lone_subject(rng, _):
    """One subject, 12 runs of blocks, and autocorrelation 0.8."""
    block_runs = np.repeat(np.arange(12), 2)
    runs = np.repeat(block_runs, 4)
    samples = {"label": np.repeat(shuffled_within(rng, block_runs), 4), "run": runs, "fold": runs % 4}
    return [(noise(rng, runs, 0.8), samples)], {"folds": "fold"}


def cohort(rng, _):
    """A cohort of 60 at 3 sites, whose age predicts both the label and the images, with age as a covariate."""
    sites, age = np.repeat(np.arange(3), 20), rng.standard_normal(60)
    X = noise(rng, sites, 0) + np.outer(age, rng.standard_normal(study_null.SIDE**2))
    samples = {"label": np.argsort(np.argsort(age + rng.standard_normal(60))) // 30, "site": sites, "age": age}
    settings = {"runs": None, "n_folds": 5, "covariates": ["age"], "blocks": False}
    return [(X, samples | {"participant_id": np.arange(60)})], settings


def on_a_mesh(rng, n_subjects):
    """Independent trials on a folded mesh."""
    runs, side = np.repeat(np.arange(3), 16), int(np.ceil(np.sqrt(len(MESH[0]))))
    each = [noise(rng, runs, 0, side)[:, : len(MESH[0])] for _ in range(n_subjects)]
    return [(X, {"label": shuffled_within(rng, runs), "run": runs}) for X in each], {}


NULL_DESIGNS = (*study_null.DESIGNS["separate"], *study_null.DESIGNS["shared"], on_a_mesh, lone_subject, cohort)


def null_study(folder, seed, number):
    rng = np.random.default_rng([seed, number])
    design = NULL_DESIGNS[number % len(NULL_DESIGNS)]
    subjects, settings = design(rng, int(rng.choice([6, 8, 12, 18, 27])))
    never_empty = number // len(NULL_DESIGNS) % 2 == 1
    settings = {"runs": "run", "model": NULL_MODELS[never_empty] | {"l1_ratio": 0.5, "tol": 1e-3}} | settings
    if design is on_a_mesh:
        study = mesh_study(folder, MESH, {f"s{index}": own for index, own in enumerate(subjects)}, **settings)
    else:
        named = {f"s{index}": (X, study_null.XYZ, samples) for index, (X, samples) in enumerate(subjects)}
        study = matrix_study(folder, named, **settings)
    summary = study.run(jobs=1).summary
    (contrast,) = summary["contrasts"].values()
    low, high = summary["interval"]
    return {
        "design": design.__doc__[:-1],
        "p": contrast["evidence_p_value"],
        "own": np.mean([own["evidence_p"] <= LEVEL for own in summary["subjects"].values()]),
        "covered": low <= 0.5 <= high,
        "never_empty": never_empty,
        "group": len(subjects) > 1,
    }


def null_table(rows):
    print("| design | studies | evidence test rejects | a subject's own test | interval holds chance |")
    print("|---" * 5 + "|")
    groups = {name: [row for row in rows if row["design"] == name] for name in dict.fromkeys(r["design"] for r in rows)}
    groups["All with several subjects"] = several = [row for row in rows if row["group"]]
    groups["Those that could not choose the empty model"] = [row for row in several if row["never_empty"]]
    for name, own in groups.items():
        shares = " | ".join(f"{np.mean([row[key] for row in own]):.1%}" for key in ("own", "covered"))
        print(f"| {name} | {len(own):,} | {rate([row['p'] for row in own])} | {shares} |")


# How many of 12 subjects have signal, its size, and how much noise the other region shares with it.
SIGNALS = {
    "signal in one subject of 12": (1, 2.0, 0.0),
    "signal in everyone, and a region that only shares its noise": (12, 2.0, 1.2),
    "weak signal in everyone": (12, 0.45, 0.0),
    "signal in everyone": (12, 0.7, 0.0),
}


def signal_subjects(rng, n_with_signal, effect, shared):
    """Each has four informative features in the one region, with signs of its own."""
    runs, subjects = np.repeat(np.arange(4), 16), {}
    region, other = (np.flatnonzero(np.linalg.norm(XYZ - at, axis=1) <= 7) for at in (REGION, ELSEWHERE))
    for index in range(12):
        X, labels = noise(rng, runs, 0, SIDE, offsets=0.3), shuffled_within(rng, runs)
        informative, signs = rng.choice(region, 4, replace=False), rng.choice([-1, 1], 4)
        common = shared * rng.standard_normal((len(runs), 1))
        X[:, informative] += (common + effect * (index < n_with_signal) * (labels[:, None] - 0.5)) * signs
        X[:, rng.choice(other, 4, replace=False)] += common
        subjects[f"s{index}"] = X, XYZ, {"label": labels, "run": runs}
    return subjects


def signal_study(folder, seed, number):
    name, truth = list(SIGNALS.items())[number % len(SIGNALS)]
    subjects = signal_subjects(np.random.default_rng([seed, number]), *truth)
    result = matrix_study(folder, subjects, runs="run", model=MODEL, permutations={"maps": PERMUTATIONS}).run(jobs=1)
    row = {"design": name}
    for kind, clusters in (("evidence", result.evidence), ("weights", result.clusters)):
        for place, centre in (("region", REGION), ("elsewhere", ELSEWHERE)):
            near = np.linalg.norm(clusters[["x", "y"]].to_numpy() - centre, axis=1) <= NEAR_MM
            row[f"{kind} {place}"] = int(near.any())
        row[f"{kind} anywhere"] = int(len(clusters) > 0)
    return row | {"subjects": int(np.max(result.clusters.subjects.to_numpy(), initial=0))}


def signal_table(rows):
    print("| truth | a cluster | studies | evidence map | map of weights |\n" + "|---" * 5 + "|")
    places = {"anywhere": "anywhere", "region": "in the region", "elsewhere": "in the other region"}
    for name, (n_with_signal, _, shared) in SIGNALS.items():
        own = [row for row in rows if row["design"] == name]
        for place in ["anywhere"] if n_with_signal == 1 else ["region", "elsewhere"][: 1 + bool(shared)]:
            shares = [rate([1 - row[f"{kind} {place}"] for row in own]) for kind in ("evidence", "weights")]
            print(f"| {name} | {places[place]} | {len(own)} | {' | '.join(shares)} |")
    counts = [row["subjects"] for row in rows if row["design"] == next(iter(SIGNALS)) and row["subjects"]]
    print(f"With signal in one subject, a cluster of weights counts {np.mean(counts):.1f} ± {stats.sem(counts):.1f}.")


def covariate_study(folder, seed, number):
    """Four subjects whose only signal is that one class takes longer to answer."""
    rng, runs, subjects = np.random.default_rng([seed, number]), np.repeat(np.arange(3), 16), {}
    for index in range(4):
        labels = shuffled_within(rng, runs)
        delay = 2 * labels + rng.standard_normal(len(runs))
        X = noise(rng, runs, 0) + np.outer(delay, rng.standard_normal(study_null.SIDE**2))
        subjects[f"s{index}"] = X, study_null.XYZ, {"label": labels, "run": runs, "rt": delay}
    row = {}
    for name, model in (("tuned", MODEL), ("fixed", {"l1_ratio": 0.5, "alphas": 0.03})):
        for covariates in (None, "rt"):
            study = matrix_study(folder, subjects, runs="run", model=model, covariates=covariates)
            row[f"{name} alpha, covariates = {covariates}"] = study.run(jobs=1).summary["test_score"]
    return row


def covariate_table(rows):
    for name in rows[0]:
        scores = [row[name] for row in rows]
        print(f"{name}: {np.mean(scores):.3f} ± {stats.sem(scores):.3f} in {len(rows)} studies")


REGION_SIZES = [16] * 25 + [400] * 5


def unequal_regions(folder, rng, weights, **model):
    """Eight subjects on a line. Half of the first small region has signal, and a tenth of the last large one."""
    runs, subjects = np.repeat(np.arange(4), 16), {}
    atlas = np.repeat(np.arange(len(REGION_SIZES)) + 1, REGION_SIZES)
    np.save(folder / "atlas.npy", atlas)
    small, large = np.flatnonzero(atlas == 1), np.flatnonzero(atlas == atlas[-1])
    for index in range(8):
        X, labels = rng.standard_normal((len(runs), len(atlas))), shuffled_within(rng, runs)
        informative = np.append(rng.choice(small, 8, replace=False), rng.choice(large, 40, replace=False))
        X[:, informative] += 0.45 * (labels[:, None] - 0.5) * rng.choice([-1, 1], len(informative))
        subjects[f"s{index}"] = X, 2.0 * np.arange(len(atlas))[:, None], {"label": labels, "run": runs}
    sets = {"atlas": "atlas.npy", "weights": weights}
    result = matrix_study(folder, subjects, runs="run", model=model | {"sets": sets}).run(jobs=1)
    regions = atlas[np.round(result.evidence.x.to_numpy() / 2).astype(int)]
    found = [1 in regions, atlas[-1] in regions, any((regions > 2) & (regions < atlas[-1] - 1))]
    return [result.summary["test_score"], *found]


def sizes_study(folder, seed, number):
    return {
        weights: unequal_regions(folder, np.random.default_rng([seed, number]), weights, n_alphas=10, tol=1e-3)
        for weights in ("equal", "size")
    }


def sizes_table(rows):
    print("| `weights` | accuracy | the small region is found | the large one | any other |\n" + "|---" * 5 + "|")
    for weights in rows[0]:
        figures = np.mean([row[weights] for row in rows], axis=0)
        print('| `"{}"` | {:.3f} | {:.0%} | {:.0%} | {:.0%} |'.format(weights, *figures))


def main():
    kinds = {"null": (null_study, null_table), "signal": (signal_study, signal_table)}
    kinds["covariates"] = covariate_study, covariate_table
    kinds["sizes"] = sizes_study, sizes_table
    arguments = study_arguments(__doc__, kinds)
    study, table = kinds[arguments.kind]
    table(run_numbered(study, arguments))


if __name__ == "__main__":
    main()
