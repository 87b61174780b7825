"""A study, from its file to its results."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from soslasso.resampling.driver import Driver
from soslasso.resampling.executors.base import Executor
from soslasso.resampling.executors.checkpointed import Checkpointed
from soslasso.resampling.executors.processes import local_executor
from soslasso.runtime.progress import progress
from soslasso.study.analysis import analyse, held_out_decisions
from soslasso.study.outputs import CHECKPOINTS, claim, publish
from soslasso.study.plan import Plan, make_plan
from soslasso.study.result import StudyResult
from soslasso.study.schema import StudyFile, parse_settings, read_settings
from soslasso.study.work import StudyWork


class Study:
    """A multi-subject study: nested cross-validation, permutation tests, maps and a report.

    Parameters
    ----------
    settings : mapping
        The keys and tables of a study file.
    folder : path-like
        Where its relative paths start.

    Examples
    --------
    >>> result = Study.from_toml("study.toml").run("out")  # doctest: +SKIP
    """

    def __init__(self, settings: Mapping[str, Any] | StudyFile, folder: str | os.PathLike[str] = ".") -> None:
        self.settings = settings if isinstance(settings, StudyFile) else parse_settings(dict(settings))
        self.folder = Path(folder).absolute()

    @classmethod
    def from_toml(cls, file: str | os.PathLike[str]) -> "Study":
        """Read a study file. Its paths are relative to the file."""
        return cls(read_settings(Path(file)), Path(file).parent)

    def check(self, out: str | os.PathLike[str] | None = None) -> Plan:
        """Read and validate everything, without fitting. Print the result for sizes and the work ahead.

        Given the folder for the results, it keeps the estimates from raw runs among the checkpoints there.
        """
        return make_plan(self.settings, self.folder, None if out is None else Path(out) / CHECKPOINTS)

    def run(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        overwrite: bool = False,
    ) -> StudyResult:
        """Run the study, or resume it. The results depend on none of the arguments.

        Parameters
        ----------
        out : path-like, optional
            The folder for checkpoints and results. Without it nothing is written.
        jobs : int, optional
            How many cores to use. By default, all.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then do the fitting.
        overwrite : bool
            Replace results in `out` that came from other data or settings, which is otherwise an error.
        """
        return run_plan(self.check(out), None if out is None else Path(out), jobs, scheduler, overwrite)


def run_plan(plan: Plan, out: Path | None, jobs: int | None, scheduler: str | None, overwrite: bool) -> StudyResult:
    """`Study.run`, for a study that has been checked already."""
    if jobs == 0:
        raise ValueError("jobs must be at least 1, or left out to use every core.")
    with contextlib.ExitStack() as stack:
        folder = None if out is None else stack.enter_context(claim(out, plan, overwrite))
        advance = stack.enter_context(progress("Fitting", sum(plan.n_fits.values())))
        counts = np.zeros(3, int)

        @contextlib.contextmanager
        def driving(work: StudyWork, name: str) -> Iterator[Driver]:
            executor = _executor(plan, work, jobs, scheduler, folder)
            if folder:
                executor = Checkpointed(executor, folder, lambda piece: name + plan.identify(piece))
            with executor:
                yield (driver := Driver(executor, advance))
            counts[:] += driver.n_fits, driver.n_unconverged, getattr(executor, "n_reused", 0)

        with driving(plan.work, "") as driver:
            findings = analyse(plan.work, driver)
        rivals = {}
        for name, rival in plan.rivals.items():
            with driving(rival, name) as driver:
                (rivals[name],) = held_out_decisions(rival, driver, [None])
        result = StudyResult(plan, findings, rivals, *counts.tolist())
        if out is not None:
            publish(result, out)
    if result.n_unconverged:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(
            f"{result.n_unconverged:,} of {result.n_fits:,} fits fell short of tol = "
            f"{plan.work.settings.model.tol:g}. Raise max_iter or alpha_min_ratio under [model].",
            ConvergenceWarning,
            stacklevel=3,
        )
    return result


def _executor(
    plan: Plan, work: StudyWork, jobs: int | None, scheduler: str | None, checkpoints: Path | None
) -> Executor:
    if not scheduler:
        n_fits = sum(count for stage, count in plan.n_fits.items() if (stage == "comparisons") != (work is plan.work))
        return local_executor(work, jobs or -1, n_bytes=plan.n_bytes, n_fits=n_fits)
    from soslasso.resampling.executors.cluster import Dask

    # A resumed run takes the same name, and so replaces what a killed one left on the workers.
    return Dask(work, scheduler, joblib.hash(str(checkpoints.resolve())) if checkpoints else None)
