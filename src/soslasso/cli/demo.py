"""`soslasso demo`."""

from pathlib import Path
from typing import Annotated

import typer

from soslasso.cli.console import say
from soslasso.cli.run import Jobs


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier demo's.")] = Path("demo-output"),
    jobs: Jobs = None,
) -> None:
    """Simulate an fMRI study, and compare SOS Lasso with a lasso per subject on it."""
    from soslasso.study.demo import describe, run_demo

    say("Simulating subjects whose signal lies in the same regions, but in other voxels and with other signs.")
    print(describe(run_demo(out, jobs)))
    say(f"Picture: {out / 'demo.png'}\nReport: {out / 'report.html'}\nStudy file: {out / 'simulated' / 'study.toml'}")
