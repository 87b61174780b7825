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
_SEARCH_WARMUP = 20
# The search for lam steps by half a decade, at most this many times. Nearly noise-free data belong far down.
_SEARCH_STEPS, _SEARCH_STEPS_DOWN = 6, 36
# In log lam: the rough search's tolerance, then the offset of the two longer runs that correct it, and by how much.
_ROUGH_TOL, _FINE_OFFSET, _MOST_CORRECTION = 0.03, 0.05, 0.5
_LEAST_DRAWS_FOR_PROPOSAL = 50


class Chains:
    """Chains started far apart, each with a random stream of its own."""

    def __init__(
        self, model: gibbs.RotatedModel, lam: float, rngs: list[np.random.Generator], n_jobs: int | None
    ) -> None:
        self.model, self.n_jobs = model, n_jobs
        p = model.X.shape[1]
        self.chains = []
        for rng in rngs:
            variances = np.exp(rng.normal(size=p) * model.l1_ratio)
            scales = np.array([lam * np.exp(rng.normal()), 0.0])
            self.chains.append((gibbs.ChainState(variances, np.zeros(p), scales), rng))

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
        operations_per_sweep = p * (n * n + 50 * n + 2000) + 50_000
        step = int(_OPERATIONS_PER_CALL / operations_per_sweep) + 1
        trace = np.zeros((len(self.chains), count, 3))

        def continue_chain(span: slice, index: int) -> None:
            state, rng = self.chains[index]
            rows = trace[index, span]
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
            warmup = self.run(n_warmup, gibbs.WALK, advance)
            settled = np.log(warmup[:, n_warmup // 3 :, gibbs.LAM])
            if settled.size < _LEAST_DRAWS_FOR_PROPOSAL:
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
            with progress("Choosing lam", _SEARCH_WARMUP + count) as advance:
                trace = replay.run(_SEARCH_WARMUP + count, gibbs.SLOPE, advance)
            return trace[:, _SEARCH_WARMUP:, gibbs.LIKELIHOOD_SLOPE].mean()

        rough = functools.cache(functools.partial(slope, count=_SEARCH_DRAWS // len(self.chains) + 1))
        near = np.log(start)
        direction = 1 if rough(near) > 0 else -1
        for _ in range(_SEARCH_STEPS_DOWN if direction < 0 and self.model.rss > 0 else _SEARCH_STEPS):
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
        guess = brentq(rough, near, far, xtol=_ROUGH_TOL)
        below, above = slope(guess - _FINE_OFFSET, n_draws), slope(guess + _FINE_OFFSET, n_draws)
        if below > above:
            secant_step = _FINE_OFFSET * (below + above) / (below - above)
            guess += np.clip(secant_step, -_MOST_CORRECTION, _MOST_CORRECTION)
        return float(np.exp(guess))
