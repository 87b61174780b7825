"""Optional dependencies."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an ImportError that gives the command which installs its extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name or module}, which comes with the '{extra}' extra. "
            f'In the soslasso checkout, run: pip install ".[{extra}]"'
        ) from error
