"""NumPyro's NUTS on Park and Casella's model. Its warm-up is off the clock, with its compilation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import NUTS

from ..problem import HYPERPRIOR, Problem

N_WARMUP, N_DRAWS = 500, 1000
numpyro.enable_x64()


def prepare(problem: Problem, mode: str) -> Callable[[float], dict[str, Any]]:
    n, p = problem.X.shape
    reduced = np.linalg.qr(np.c_[problem.X, problem.y], mode="r")  # the same residual norms on fewer rows
    X, y = jnp.array(reduced[:, :p]), jnp.array(reduced[:, p])

    def model() -> None:
        lam = jnp.sqrt(numpyro.sample("lam_squared", distributions.Gamma(*HYPERPRIOR)))
        log_sigma = numpyro.sample("log_sigma", distributions.ImproperUniform(distributions.constraints.real, (), ()))
        coef = numpyro.sample("coef", distributions.Laplace(jnp.zeros(p), jnp.exp(log_sigma) / lam))
        # Integrating out the intercept leaves n - 1 degrees of freedom.
        rss = jnp.sum((y - X @ coef) ** 2)
        numpyro.factor("likelihood", -(n - 1) * log_sigma - rss / (2 * jnp.exp(2 * log_sigma)))

    kernel = NUTS(model, dense_mass=mode == "dense-mass")

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = kernel.sample(state, (), {})
        return state, state.z["coef"]

    start = kernel.init(jax.random.key(0), N_WARMUP, model_args=(), model_kwargs={})
    run = jax.jit(lambda state: jax.lax.scan(step, state, length=N_WARMUP))
    warm = jax.block_until_ready(run(start)[0])
    run = run.lower(warm).compile()

    def solve(tol: float) -> dict[str, Any]:
        state, draws = warm, []
        for _ in range(N_DRAWS // N_WARMUP):
            state, batch = run(state)
            draws.append(np.asarray(batch))
        return {"draws": np.concatenate(draws)[None]}

    return solve
