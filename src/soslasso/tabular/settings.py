"""The options of a table's fit, and which of them go together."""

import math
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

Kind = Literal["auto", "regression", "classification", "counts", "survival"]
LossName = Literal[
    "squared", "logistic", "multinomial", "poisson", "negative-binomial", "gamma", "tweedie", "huber", "quantile", "cox"
]
Missing = Literal["refuse", "drop", "impute"]
Rule = Literal["min", "1se"]
PathMethod = Literal["lasso", "elastic-net", "ridge", "group", "sos", "scad", "mcp", "lq", "slope"]
Scheme = Literal["auto", "nested", "split"]
DirectMethod = Literal["constrained", "basis-pursuit", "least-squares", "bayesian"]
Method = Literal[PathMethod, DirectMethod]

PATH_METHODS: tuple[str, ...] = get_args(PathMethod)
MAX_FOLDS, MAX_REPEATS = 1000, 1000
_ROLES = ("target", "task", "folds", "groups", "weights", "event", "start", "strata", "offset", "exposure")
_KEEPING = ("keep", "unpenalized", "categorical")
# The methods that each option applies to.
_APPLIES = {
    "alpha": PATH_METHODS,
    "l1_ratio": ("elastic-net", "sos"),
    "gamma": ("scad", "mcp"),
    "q": ("lq",),
    "radius": ("constrained",),
    "max_rss": ("basis-pursuit",),
    "sets": ("group", "sos"),
    "task": PATH_METHODS,
    "unpenalized": PATH_METHODS,
    "offset": PATH_METHODS,
    "exposure": PATH_METHODS,
    "stability": tuple(method for method in get_args(Method) if method != "ridge"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise ValueError(f"{flag(name)} must be one of {', '.join(get_args(choices))}, not {value!r}.")


def _listed(value: Any) -> tuple[Any, ...]:
    return () if value is None else (value,) if isinstance(value, str | numbers.Number) else tuple(value)


def _references(given: Mapping[str, str] | Sequence[str] | None) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(column): str(label) for column, label in given.items()}
    pairs = [str(text).split("=", 1) for text in _listed(given)]
    if lone := [pair[0] for pair in pairs if len(pair) == 1]:
        raise ValueError(f"--reference takes a column and its label, such as arm=placebo, not {lone[0]!r}.")
    return dict(pairs)


@dataclass(frozen=True)
class Settings:
    """The options of `fit_table`. Each is the option of `soslasso fit` that has the same name.

    Parameters
    ----------
    target : str
        The column to predict.
    kind : {"auto", "regression", "classification", "counts", "survival"}
    loss : str, optional
        The name of any loss in `soslasso.losses`. By default it follows from the kind.
    quantile, power : float, optional
        For the losses "quantile" (default 0.5) and "tweedie" (1.5).
    event, start, strata : str, optional
        For a target that is a time: columns that say whether it ended in an event, when the row came under
        observation, and which baseline hazard it has.
    horizon : float, optional
        The time by which risks are predicted. The default is the median time of an event.
    offset, exposure : str, optional
        Columns that add to the linear predictor: as they are, or by their logarithm.
    penalty : str, optional
        "lasso", "elastic-net", "ridge", "group", "sos", "scad", "mcp", "lq", "slope", "constrained",
        "basis-pursuit", "least-squares" or "bayesian". The default is "lasso", or "sos" with `sets` or `task`.
    alpha : float, optional
        The penalty's strength. By default it is tuned.
    l1_ratio : float or list of float
        For "elastic-net" and "sos" (default 0.5). Several values are tuned over.
    gamma, q, radius, max_rss : float, optional
        For "scad" and "mcp", "lq", "constrained" and "basis-pursuit".
    sets : path, optional
        A GMT file, or a table of two columns: features and their sets.
    standardize, balance : bool
        Whether to penalise columns on a common scale, and whether classes weigh equally.
    task, folds, groups, weights : str, optional
        Columns that give each row's data set, its fold, the rows it must stay with, and its weight.
    drop, keep, categorical, unpenalized : list of str
        Columns to leave out, to use though they look like identifiers, to read as labels, and to keep
        in the model at full size.
    positive : str, optional
        Of two classes, the event: the one that positive coefficients favour. By default it is the second.
        With `event`, the value of that column that marks an event.
    reference : dict, or list of "column=label"
        For columns of labels, the one that the others are measured from.
    features_in_rows : bool
        Whether the table has a row for each feature and a column for each sample.
    missing : {"refuse", "drop", "impute"}
        What to do with rows that have missing values.
    n_folds, repeats, seed : int
        The cross-validation.
    rule : {"min", "1se"}
        The least tuning loss, or the sparsest model within a standard error of it.
    stability : bool
        Whether to run stability selection, with at most `max_false` false selections expected.
    debias : bool
        Whether to add the debiased lasso's p-values, and its intervals at `level`.
    maf, geno : float, optional
        For PLINK files: a variant's least minor allele frequency (default 0.01), and the largest share of its
        calls that may be missing (0.1).
    validation : {"auto", "nested", "split"}
        Nested folds, or one fold to tune and one to test. That is the default only for PLINK files of 3,000 people.
    jobs : int
        How many cores to use; -1 is all of them.
    """

    target: str
    kind: Kind = "auto"
    penalty: Method | None = None
    alpha: float | None = None
    l1_ratio: Sequence[float] = ()
    gamma: float | None = None
    q: float | None = None
    radius: float | None = None
    max_rss: float | None = None
    sets: str | os.PathLike[str] | None = None
    standardize: bool = True
    balance: bool = False
    task: str | None = None
    folds: str | None = None
    groups: str | None = None
    weights: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    unpenalized: Sequence[str] = ()
    features_in_rows: bool = False
    missing: Missing = "refuse"
    n_folds: int = 10
    repeats: int = 1
    seed: int = 0
    rule: Rule = "min"
    stability: bool = False
    max_false: float = 1.0
    debias: bool = False
    level: float = 0.95
    jobs: int = -1
    positive: str | None = None
    reference: Any = ()
    loss: LossName | None = None
    quantile: float | None = None
    power: float | None = None
    event: str | None = None
    start: str | None = None
    strata: str | None = None
    horizon: float | None = None
    offset: str | None = None
    exposure: str | None = None
    maf: float | None = None
    geno: float | None = None
    validation: Scheme = "auto"

    def __post_init__(self) -> None:
        tidied: dict[str, Any] = {"reference": _references(self.reference)}
        tidied["penalty"] = self.penalty or ("sos" if self.sets or self.task else "lasso")
        tidied["l1_ratio"] = _listed(self.l1_ratio)
        # A data frame's columns and labels may be numbers.
        tidied |= {name: tuple(map(str, _listed(getattr(self, name)))) for name in ("drop", *_KEEPING)}
        tidied |= {name: str(value) for name in (*_ROLES, "positive") if (value := getattr(self, name)) is not None}
        vars(self).update(tidied)
        for name, choices in (("kind", Kind), ("penalty", Method), ("missing", Missing), ("rule", Rule)):
            check_choice(name, getattr(self, name), choices)
        check_choice("validation", self.validation, Scheme)
        if self.loss is not None:
            check_choice("loss", self.loss, LossName)
        self._check_ranges()
        self._check_outcome()
        self._check_pairings()

    def _check_ranges(self) -> None:
        for name, low, high in (
            ("alpha", 0, math.inf),
            ("radius", 0, math.inf),
            ("max_rss", 0, math.inf),
            ("horizon", 0, math.inf),
            ("maf", 0, 0.5),
            ("geno", 0, 1),
            ("n_folds", 2, MAX_FOLDS),
            ("repeats", 1, MAX_REPEATS),
            ("seed", 0, 2**32 - 1),
        ):
            value = getattr(self, name)
            if value is not None and not (low <= value <= high and math.isfinite(value)):
                allowed = f"from {low} to {high:,}" if high < math.inf else "finite and not negative"
                raise ValueError(f"{flag(name)} must be {allowed}, not {value}.")
        if not 0 < self.level < 1:
            raise ValueError(f"--level must be between 0 and 1, such as 0.95, not {self.level}.")
        if self.jobs == 0:
            raise ValueError("--jobs must not be 0.")

    def _check_outcome(self) -> None:
        for name, loss, low, high in ("quantile", "quantile", 0, 1), ("power", "tweedie", 1, 2):
            if (value := getattr(self, name)) is not None and self.loss != loss:
                raise ValueError(f"{flag(name)} needs --loss {loss}.")
            if value is not None and not low < value < high:
                raise ValueError(f"{flag(name)} must be between {low} and {high}, not {value}.")
        for name in ("start", "strata", "horizon"):
            if getattr(self, name) is not None and not self.event:
                raise ValueError(f"{flag(name)} is for survival times, and so needs --event.")
        if self.start and self.horizon is not None:
            raise ValueError("With --start a row covers only part of the time, so it has no risk by a --horizon.")

    def _check_pairings(self) -> None:
        for name, methods in _APPLIES.items():
            value = getattr(self, name)
            if value is not None and value is not False and value != () and self.penalty not in methods:
                raise ValueError(f"{flag(name)} needs --penalty {' or '.join(methods)}, not {self.penalty}.")
        if self.penalty == "constrained" and self.radius is None:
            raise ValueError("--penalty constrained needs --radius. With a tuned radius it is the plain lasso.")
        if self.validation == "split" and (self.repeats > 1 or self.task or self.penalty not in PATH_METHODS):
            raise ValueError("--validation split needs a penalty that has a path, and takes no --repeats or --task.")
        if self.folds and self.repeats > 1:
            raise ValueError("--repeats draws new folds, so it does not go with --folds.")
        for name in ("task", "weights", "groups"):
            if self.debias and getattr(self, name):
                raise ValueError(f"--debias needs independent rows of equal weight, so not {flag(name)}.")

    def respelt(self, spelling: Callable[[str], str]) -> "Settings":
        """With the names of the columns in use as the table spells them."""
        names: dict[str, Any] = {role: spelling(name) for role in _ROLES if (name := getattr(self, role))}
        names |= {option: tuple(map(spelling, getattr(self, option))) for option in _KEEPING}
        return replace(self, **names, reference={spelling(name): label for name, label in self.reference.items()})

    @property
    def required(self) -> list[str]:
        """The target, and the other columns that every row needs a value in."""
        return [name for role in _ROLES if (name := getattr(self, role)) is not None]

    @property
    def kept(self) -> tuple[str, ...]:
        """The columns that an option asks for, whatever they look like."""
        return (*self.keep, *self.unpenalized, *self.categorical, *self.reference)

    @property
    def tuned(self) -> bool:
        """Whether cross-validation chooses among models."""
        return self.penalty in PATH_METHODS and (self.alpha is None or len(self.l1_ratio) > 1)
