"""The cache of machine code, on a small package whose files the tests edit and damage."""

import importlib
import json
import linecache
import os
import pkgutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import numba
import pytest
from numba.core import ir
from numba.core.compiler import run_frontend
from numba.core.ir_utils import get_definition, guard
from numba.extending import is_jitted

import soslasso
from soslasso.runtime import disk_cache, fingerprint
from soslasso.runtime.callbacks import _compiled

FILES = {
    "tuned.py": "import numpy as np\nNAMED = 1.0\nDOTTED = 2.0\nTABLE = np.array([3.0])\nUNUSED = 0\n",
    "state.py": """
from typing import NamedTuple
class Given(NamedTuple):
    left: float; right: float
class Made(NamedTuple):
    low: float; high: float
""",
    "callee.py": """
from soslasso.runtime.compiling import exact_kernel, kernel
from toy import tuned
from toy.tuned import NAMED, TABLE

@kernel
def deep(x, extra=4.0):
    return x * 5.0 + extra + NAMED + tuned.DOTTED + TABLE[0]

@exact_kernel
def middle(x):
    return deep(x)

def plain():
    return "Python"
""",
    "overloaded.py": """
from numba.extending import overload
def shifted(x): ...
@overload(shifted)
def _(x):
    return lambda x: x + 6.0
""",
    "top.py": """
from soslasso.runtime.compiling import kernel
from toy import callee
from toy.overloaded import shifted
from toy.state import Made
from toy.tuned import NAMED

@kernel
def top(given):
    return callee.middle(given.left) + Made(1.0, 2.0).high + shifted(0.0)

def callback(x):
    return x + NAMED
""",
}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    (tmp_path / "toy").mkdir()
    for name, text in FILES.items():
        (tmp_path / "toy" / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return tmp_path / "toy"


SCRIPT = """
import json
from numba.core import event
from soslasso.runtime.callbacks import _compiled
from toy import state, top
with event.install_recorder("numba:run_pass") as passes:
    values = [top.top(state.Given(1.0, 2.0)), _compiled(top.callback).ctypes(0.0)]
print(json.dumps([values, bool(passes.buffer)]))
"""
RIGHT = [23, 1]


def start(toy, **variables):
    command = [sys.executable, "-B", "-W", "error::UserWarning", "-c", SCRIPT]
    return subprocess.Popen(command, cwd=toy.parent, env=os.environ | variables, stdout=subprocess.PIPE)


def finish(process):
    """A fresh process's values, and whether it compiled anything."""
    output, _ = process.communicate()
    assert process.returncode == 0
    return tuple(json.loads(output))


def test_damaged_files_are_compiled_again_and_mended(toy):
    assert finish(start(toy)) == (RIGHT, True)
    files = {file.name.partition("-")[0]: file for file in (toy / "__pycache__").iterdir()}
    flipped = bytearray(files["top"].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    files["deep"].write_bytes(files["middle"].read_bytes())
    files["top"].write_bytes(flipped)
    files["middle"].write_bytes(b"")
    files["callback"].write_bytes(files["callback"].read_bytes()[:-100])
    assert finish(start(toy)) == (RIGHT, True)
    assert finish(start(toy)) == (RIGHT, False)


def test_processors_that_write_at_once_each_keep_their_own_code(toy):
    processors = [{}, {"NUMBA_CPU_NAME": "generic"}]
    racing = [start(toy, **variables) for variables in processors]
    assert [finish(process) for process in racing] == [(RIGHT, True)] * 2
    assert len(list((toy / "__pycache__").iterdir())) == 2 * len(["top", "middle", "deep", "callback"])
    assert [finish(start(toy, **variables)) for variables in processors] == [(RIGHT, False)] * 2


def imported_afresh():
    """The kernel's value, and whether it was compiled."""
    importlib.invalidate_caches()
    linecache.clearcache()
    try:
        top, state = importlib.import_module("toy.top"), importlib.import_module("toy.state")
        return top.top((vars(state).get("Given") or state.Renamed)(1.0, 2.0)), bool(top.top.stats.cache_misses)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_an_edit_takes_effect_wherever_it_is_and_plain_python_costs_nothing(toy):
    assert imported_afresh() == (23, True)
    edit(toy / "callee.py", '"Python"', '"other Python"')
    edit(toy / "callee.py", "@kernel", "# A comment moves every line.\n@kernel")
    edit(toy / "tuned.py", "UNUSED = 0", "UNUSED = 1")
    assert imported_afresh() == (23, False)
    for name, old, new, expected in [
        ("tuned.py", "NAMED = 1.0", "NAMED = 2.0", 24),
        ("tuned.py", "DOTTED = 2.0", "DOTTED = 3.0", 25),
        ("tuned.py", "[3.0]", "[4.0]", 26),
        ("callee.py", "extra=4.0", "extra=5.0", 27),
        ("callee.py", "x * 5.0", "x * 6.0", 28),
        ("callee.py", "x * 6.0", "x + 6.0", 29),
        ("callee.py", "@exact_kernel", "@kernel", 29),
        ("overloaded.py", "6.0", "7.0", 30),
        ("state.py", "left: float; right", "right: float; left", 31),
        ("state.py", "low: float; high", "high: float; low", 30),
        ("state.py", "class Given(NamedTuple):\n", "class Renamed(NamedTuple):\n", 30),
    ]:
        edit(toy / name, old, new)
        assert imported_afresh() == (expected, True), new


def test_a_whole_file_that_cannot_be_loaded_is_compiled_again(toy):
    imported_afresh()
    for file in (toy / "__pycache__").iterdir():
        pickled = b"cbuiltins\nmissing\n."
        file.write_bytes(disk_cache._checksum(file, pickled) + pickled)
    assert imported_afresh() == (23, True)


def test_a_full_disk_does_not_stop_a_fit(toy, monkeypatch):
    def fill(file, content):
        file.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert imported_afresh() == (23, True)
    assert not list((toy / "__pycache__").iterdir())


def test_a_callback_typed_at_a_prompt_is_compiled():
    assert _compiled(eval("lambda x: 2 * x")).ctypes(4.0) == 8


def kernels():
    for found in pkgutil.walk_packages(soslasso.__path__, "soslasso."):
        if "runtime.compiling import" in Path(found.module_finder.find_spec(found.name).origin).read_text("utf-8"):
            yield from filter(is_jitted, vars(importlib.import_module(found.name)).values())


def test_each_kernels_key_covers_all_that_numba_reads_for_it():
    """numba's own reading of the bytecode lists what it compiles in. Replacing any of that must change the key."""
    replaced = 0
    for kernel in set(kernels()):
        before = fingerprint.fingerprint(kernel)
        # An object's address would make every process compile again.
        assert " at 0x" not in repr(list(fingerprint._parts(kernel, (), {}))), kernel
        for namespace, name in named_by(kernel.py_func):
            with mock.patch.dict(namespace, {name: "another value"}):
                assert fingerprint.fingerprint(kernel) != before, (kernel, name)
            replaced += 1
    assert replaced > 100


def named_by(function):
    code = run_frontend(function, inline_closures=True)
    steps = [step.value for block in code.blocks.values() for step in block.find_insts(ir.Assign)]
    places = {step.name: function.__globals__ for step in steps if isinstance(step, ir.Global)}
    for step in steps:
        if isinstance(step, ir.Expr) and step.op == "getattr":
            owner = guard(get_definition, code, step.value)
            if (
                isinstance(owner, ir.Global)
                and isinstance(owner.value, ModuleType)
                and "soslasso" in owner.value.__name__
            ):
                places[step.attr] = vars(owner.value)
    return [(namespace, name) for name, namespace in places.items() if name in namespace]
