"""`soslasso compile`."""

from typing import Annotated

import typer


def compile_kernels(
    jobs: Annotated[int | None, typer.Option(min=1, help="How many processes to use. [default: all cores]")] = None,
) -> None:
    """Compile the solvers now, so that later fits start at once.

    Run it when building a container, or before sending jobs to a cluster. The code suits this kind of processor
    only. It is kept beside the package, or in the folder that NUMBA_CACHE_DIR names.
    """
    from soslasso.estimators.warm_up import fill_cache

    typer.echo(f"The compiled solvers are under {fill_cache(jobs or -1)}")
