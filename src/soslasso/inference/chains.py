"""Running the Gibbs sampler: warm-up, several chains, and the search for the most likely lam."""

import copy
import functools
import warnings
from collections.abc import Callable

import joblib
import numpy as np

from soslasso.inference import gibbs
from soslasso.inference.gibbs_algebra import POTRF, SYRK
from soslasso.resampling.executors.threads import parallel_map
from soslasso.runtime.progress import progress

# Compiled code cannot be interrupted, so it returns after about this many operations: a tenth of a second.
_OPERATIONS_PER_CALL = 2e9
_WALK_SPREAD = 0.7
_SEARCH_DRAWS = 200
_SEARCH_DECADES = 3


class Chains:
    """Chains started far apart, each with a random stream of its own."""

    def __init__(self, model: gibbs.Model, lam: float, rngs: list[np.random.Generator], n_jobs: int | None) -> None:
        self.model, self.n_jobs = model, n_jobs
        p = model.X.shape[1]
        self.chains = []
        for rng in rngs:
            v, start = np.exp(rng.normal(size=p) * model.l1_ratio), lam * np.exp(rng.normal())
            self.chains.append((gibbs.State(v, np.zeros(p), np.array([start, 0.0])), rng))

    def run(
        self,
        count: int,
        mode: int,
        advance: Callable[..., None],
        *,
        proposal: tuple[float, float] = (0.0, _WALK_SPREAD),
        coef: np.ndarray | None = None,
    ) -> np.ndarray:
        """Take `count` sweeps. Returns the trace (chains x sweeps x 3), and fills `coef` if given."""
        n, p = self.model.X.shape
        step = int(_OPERATIONS_PER_CALL / (p * (n * n + 50 * n + 2000) + 50_000)) + 1
        trace = np.zeros((len(self.chains), count, 3))

        def continue_chain(span: slice, index: int) -> None:
            (state, rng), rows = self.chains[index], trace[index, span]
            draws = np.empty((len(rows), p)) if coef is None else coef[index, span]
            gibbs.sweep(SYRK, POTRF, self.model, state, mode, *proposal, draws, rows, rng)

        for start in range(0, count, step):
            work = functools.partial(continue_chain, slice(start, start + step))
            with joblib.parallel_config(require="sharedmem"):
                parallel_map(work, range(len(self.chains)), self.n_jobs)
            advance(min(step, count - start))
        return trace

    def hold(self, lam: float) -> None:
        """Set every chain's lam."""
        for state, _ in self.chains:
            state.scales[gibbs.LAM], state.scales[gibbs.SIGMA] = lam, 0.0

    def sample(self, lam: float | None, n_warmup: int, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and trace after warm-up, with lam fixed or, if None, drawn under its hyperprior."""
        coef = np.empty((len(self.chains), n_draws, self.model.X.shape[1]))
        with progress("Sampling", n_warmup + n_draws) as advance:
            if lam is not None:
                self.hold(lam)
                self.run(n_warmup, gibbs.FIXED, advance)
                return coef, self.run(n_draws, gibbs.FIXED, advance, coef=coef)
            settled = np.log(self.run(n_warmup, gibbs.WALK, advance)[:, n_warmup // 3 :, gibbs.LAM])
            if settled.size < 50:
                return coef, self.run(n_draws, gibbs.WALK, advance, coef=coef)
            proposal = float(settled.mean()), float(settled.std())
            return coef, self.run(n_draws, gibbs.JUMP, advance, proposal=proposal, coef=coef)

    def most_likely_lam(self, start: float, n_draws: int) -> float:
        """Find where the marginal likelihood's slope in log lam, a posterior mean, is zero.

        This is the fixed point of Park and Casella's Monte Carlo EM, which needs many rounds when p is large.
        """
        from scipy.optimize import brentq

        def slope(log_lam: float, count: int) -> float:
            # Every evaluation replays the same random numbers, so that the slope is smooth in lam.
            replay = copy.copy(self)
            replay.chains = copy.deepcopy(self.chains)
            replay.hold(np.exp(log_lam))
            with progress("Choosing lam", count) as advance:
                return replay.run(count, gibbs.SLOPE, advance)[:, 20:, gibbs.LIKELIHOOD_SLOPE].mean()

        rough = functools.cache(functools.partial(slope, count=20 + _SEARCH_DRAWS // len(self.chains) + 1))
        near = np.log(start)
        direction = 1 if rough(near) > 0 else -1
        # Downwards the search goes on to rounding level, since nearly noise-free data do belong there.
        for _ in range(2 * _SEARCH_DECADES * (6 if direction < 0 and self.model.rss > 0 else 1)):
            far = near + direction * np.log(10) / 2
            if direction * rough(far) < 0:
                break
            near = far
        else:
            reason = "no sign of any effect" if direction > 0 else "no sign of noise"
            warnings.warn(
                f"The marginal likelihood has no maximum in lam, as the data show {reason}. "
                "Intervals at the end of the search are too narrow: use lam='hyperprior'.",
                stacklevel=4,
            )
            return float(np.exp(near))
        guess = brentq(rough, near, far, xtol=0.03)
        below, above = (slope(guess + shift, 20 + n_draws) for shift in (-0.05, 0.05))
        correction = 0.05 * (below + above) / (below - above) if below > above else 0.0
        return float(np.exp(guess + np.clip(correction, -0.5, 0.5)))
