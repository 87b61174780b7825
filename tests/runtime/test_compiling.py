"""What the kernels' decorators need from parts of numba that it does not document."""

import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numba.core.errors import NumbaError

from soslasso.runtime.compiling import inner_kernel, kernel, lean_kernel


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@inner_kernel
def first_of(values):
    return values[0]


@lean_kernel
def twice_the_first(values):
    return 2 * first_of(values)


@kernel
def arrays(values):
    if not len(values):
        raise ValueError("It is empty.")
    return values + 1, (values, np.arange(2)), Pair(values + 2, values + 3)


def test_lean_kernels_count_no_references_and_inner_ones_have_no_way_in(monkeypatch):
    for compiled in (first_of, twice_the_first):
        monkeypatch.setattr(compiled._cache, "_storage", None)  # cached code cannot be inspected
    assert twice_the_first(np.ones(1)) == 2
    (inner,), (lean,) = first_of.inspect_llvm().values(), twice_the_first.inspect_llvm().values()
    assert "cpython" in lean
    assert "cpython" not in inner
    assert "cfunc." not in lean + inner
    assert "NRT_" not in lean
    with pytest.raises(NumbaError, match="NRT"):
        lean_kernel(lambda: np.zeros(3).sum())()


def test_no_python_that_could_be_interrupted_runs_while_arrays_are_handed_back():
    values, called = np.zeros(1), []
    arrays(values)
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_filename))
    try:
        added, (same, count), pair = arrays(values)
    finally:
        sys.setprofile(None)
    assert not [file for file in called if "numba" in file]
    assert same is values
    assert [*added, *count, *pair.first, *pair.second] == [1, 0, 1, 2, 3]
    with pytest.raises(ValueError, match="It is empty"):
        arrays(np.zeros(0))


def test_importing_changes_nothing_in_numba():
    script = """
import sys, numba
modules = [module for name, module in sys.modules.items() if name.startswith("numba")]
before = [(module, name, value) for module in modules for name, value in vars(module).items() if callable(value)]
from soslasso import path
assert all(getattr(module, name) is value for module, name, value in before)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_numba_has_an_upper_bound():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (requirement,) = [line for line in project["dependencies"] if line.startswith("numba")]
    assert "<" in requirement
