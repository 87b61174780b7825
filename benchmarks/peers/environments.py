"""One environment for each peer, installed from its package under `.bench/` on first use."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
WORKSPACE = ROOT / ".bench"
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # they can hold OpenBLAS to slower kernels


class Unavailable(Exception):
    """A peer could not be installed or started."""


def python_environment(name: str, *requirements: str) -> Path:
    """Return the interpreter of a virtual environment that holds `requirements`."""
    folder = WORKSPACE / "envs" / name
    python = folder / "bin" / "python"
    create = [sys.executable, "-m", "venv", "--clear", "--without-pip", folder]
    install = [sys.executable, "-m", "pip", "--python", python, "install", *requirements]
    _install(folder, requirements, create, install)
    return python


def r_environment(name: str, *packages: str) -> Path:
    """Return the `Rscript` of a conda-forge environment that holds `packages`. Needs micromamba."""
    folder = WORKSPACE / "envs" / name
    create = ["micromamba", "create", "--yes", "--override-channels", "-c", "conda-forge", "-p", folder]
    _install(folder, packages, [*create, *packages])
    return folder / "bin" / "Rscript"


def with_threads(threads: int) -> dict[str, str]:
    """This process's environment variables, with every numerical library held to `threads`.

    Bytecode is cached, as in a usual installation, or each start would compile every module again.
    """
    limits = {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
    inherited = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
    return inherited | limits | {"PYTHONDONTWRITEBYTECODE": ""}


def _install(folder: Path, contents: tuple[str, ...], *commands: list[str | Path]) -> None:
    receipt = folder / "installed.txt"
    if receipt.exists() and receipt.read_text() == " ".join(contents):
        return
    print(f"Installing {' '.join(contents)} in {folder}", file=sys.stderr)
    for command in commands:
        try:
            subprocess.run(command, check=True, capture_output=True, text=True)
        except FileNotFoundError as error:
            raise Unavailable(f"{command[0]} is not on the PATH") from error
        except subprocess.CalledProcessError as error:
            raise Unavailable(f"installation failed: {error.stderr.strip()[-300:]}") from error
    receipt.write_text(" ".join(contents))
