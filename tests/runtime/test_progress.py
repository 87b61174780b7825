import io
import threading

import pytest

from soslasso.runtime import progress
from soslasso.runtime.compiling import kernel


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(("stream", "times"), [(Terminal, 1), (Notebook, 1), (io.StringIO, 0)])
def test_compiling_is_announced_once_where_a_person_is_watching(monkeypatch, stream, times):
    monkeypatch.setattr(progress, "compiling_announced", threading.Event())
    monkeypatch.setattr("sys.stderr", shown := stream())
    uncached = kernel(eval("lambda x: x + 1"))  # with no file, it is compiled in every process
    assert (uncached(1), uncached(1.5)) == (2, 2.5)
    assert shown.getvalue().count("Compiling") == times
