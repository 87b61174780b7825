"""Python acts on Ctrl-C only between kernels, so no kernel may run for long."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import soslasso as sl

# In seconds of CPU, which other work on the machine does not stretch.
WATCHED, LONGEST_WAIT = 3.0, 2.0


def fit(name, n, p, **options):
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p))
    sets = sl.Sets.from_lists([range(start, start + 10) for start in range(0, p - 9, 5)], p)
    penalty = {"sos": sl.penalties.SOS(sets), "mcp": sl.penalties.MCP()}.get(name)
    solver = "fista" if name == "fista" else "auto"
    return sl.path(X, X @ random.standard_normal(p), penalty, solver=solver, warn=False, **options)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a CPU timer")
@pytest.mark.parametrize("name", ["lasso", "sos", "mcp", "fista"])
def test_ctrl_c_stops_a_long_fit_at_any_moment(name):
    before = fit(name, 100, 150, n_alphas=10)
    heard = [time.thread_time()]

    def listen(*_):
        heard.append(time.thread_time())
        if heard[-1] - heard[0] > WATCHED:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGPROF, listen)
    signal.setitimer(signal.ITIMER_PROF, 0.05, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            fit(name, 3000, 4000, n_alphas=2000, alpha_min_ratio=1e-5)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)

    assert np.diff(heard).max() < LONGEST_WAIT
    np.testing.assert_array_equal(fit(name, 100, 150, n_alphas=10).coef.toarray(), before.coef.toarray())


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_an_interrupt_at_any_moment_is_a_keyboard_interrupt():
    # One that came as a kernel handed back its arrays used to crash the interpreter.
    script = """
import signal
import numpy as np
import soslasso as sl

rng = np.random.default_rng(0)
X, y = rng.normal(size=(60, 150)), rng.integers(2, size=60)
fit = lambda: sl.path(X, y, sl.penalties.SOS(np.arange(150) // 5), "logistic", n_alphas=20)
fit()
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in rng.uniform(0.001, 0.01, 200):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        for _ in range(1000):
            fit()
    except KeyboardInterrupt:
        continue
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
