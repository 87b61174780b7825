"""What every estimator that tunes a path by cross-validation shares."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from soslasso import plots
from soslasso.estimators.path_model import FittedPath
from soslasso.penalties import Penalty
from soslasso.resampling.choice import RULES, Choice, check_rule, mean_and_error
from soslasso.resampling.folds import make_folds
from soslasso.resampling.grids import Grid
from soslasso.resampling.metrics import predictions
from soslasso.resampling.problem import Problem
from soslasso.resampling.search import Chosen, Search
from soslasso.runtime.threads import one_blas_thread


class GroupAware(BaseEstimator):
    """Under scikit-learn's metadata routing, `fit` is sent `groups` as a splitter is, for its inner folds."""

    __metadata_request__fit: ClassVar = {"groups": True}


@dataclass(repr=False, eq=False, kw_only=True)
class TunedPath(FittedPath, GroupAware):
    """Tunes, and fits the model of each rule. A subclass says what to try."""

    cv: Any = None
    rule: str = "min"
    n_jobs: int | None = None
    max_size: int | None = None
    keep_predictions: bool = False

    _keeps_path = True

    def _grid(self, problem: Problem, penalty: Penalty) -> Grid:
        raise NotImplementedError

    def _keep_chosen(self, problem: Problem, chosen: Chosen) -> None:
        """Set the attributes that differ between the rules."""
        self._keep(chosen.fit)
        self.alpha_, self.tuning_loss_ = chosen.alpha, chosen.loss
        if self._keeps_path:
            self.path_: Any = chosen.path

    def _attributes_of(self, problem: Problem, search: Search, choice: Choice) -> dict[str, Any]:
        twin = copy.copy(self)
        twin._keep_chosen(problem, search.model(choice, with_path=self._keeps_path))
        if self.keep_predictions:
            twin.cv_predictions_ = problem.as_given([predictions(problem, own) for own in search.held_out(choice)])
        return {name: value for name, value in vars(twin).items() if name not in vars(self)}

    def _forget_fit(self) -> None:
        """Call it first, so that `_attributes_of` can tell what is new."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            del self.__dict__[name]

    def _tune(self, problem: Problem, groups: Any, penalties: list[Penalty], **options: Any) -> None:
        """The options are `Search`'s."""
        check_rule(self.rule)
        # One thread throughout, so that n_jobs alone says how many cores are used.
        with one_blas_thread():
            folds = make_folds(problem, self.cv, groups)
            search = Search(
                problem, folds, penalties, self._grid, n_jobs=self.n_jobs, max_size=self.max_size, **options
            )
            table = search.table
            table.warn_if_unconverged()
            choices = {rule: table.choose(rule) for rule in RULES}
            models = {
                choice: self._attributes_of(problem, search, choice) for choice in dict.fromkeys(choices.values())
            }
        self._by_rule = {rule: models[choice] for rule, choice in choices.items()}
        self.__dict__.update(self._by_rule[self.rule])
        self.alpha_min_, self.alpha_1se_ = (self._by_rule[rule]["alpha_"] for rule in RULES)
        self.one_se_loss_ = float(np.add(*table.mean_and_error())[choices["min"]])
        self.stopped_early_ = search.stopped_early
        candidates = 0 if len(search.alphas) == 1 else slice(None)
        self.alphas_ = search.alphas[candidates]
        self.cv_loss_, self.cv_size_ = table.loss[:, candidates], table.support[:, candidates]
        self.cv_converged_ = table.converged[:, candidates]

    def with_rule(self, rule: str) -> Self:
        """This estimator as it would be had it been fitted with `rule`, "min" or "1se". Nothing is fitted again."""
        self._check_fitted()
        check_rule(rule)
        if not hasattr(self, "_by_rule"):
            raise ValueError("This model was saved by a release that kept only one rule's model. Fit it again.")
        twin = copy.copy(self)
        for name in {name for attributes in self._by_rule.values() for name in attributes}:
            twin.__dict__.pop(name, None)
        twin.__dict__.update(self._by_rule[rule], rule=rule)
        return twin

    def _draw_cv(self, ax: Any, labels: list[str], name: str, factor: float = 1.0) -> Any:
        """`factor` times `cv_loss_`, under this `name`, with a label for each candidate."""
        more: dict[str, Any] = {"chosen": self.alpha_}
        if hasattr(self, "_by_rule"):  # version 1 of saved models knows only its own choice
            marks = {"min": self.alpha_min_, "1se": self.alpha_1se_}
            more = {"marks": marks, "threshold": factor * self.one_se_loss_, "sizes": self.cv_size_.mean(axis=0)}
        legend, ylabel = labels if len(labels) > 1 else None, f"held-out {name} (for tuning)"
        return plots.plot_cv(
            self.alphas_, *mean_and_error(factor * self.cv_loss_), ax, labels=legend, ylabel=ylabel, **more
        )
