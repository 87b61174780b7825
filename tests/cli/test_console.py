import pytest
import typer
from typer.testing import CliRunner

from soslasso.cli.console import plain_messages


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (EOFError("Ran out of input"), "Error: a file ends too soon, and may be damaged. Ran out of input\n"),
        (MemoryError(), "Error: not enough memory.\n"),
        (FileNotFoundError(2, "No such file", "x.csv"), "Error: x.csv: No such file\n"),
    ],
)
def test_a_failure_is_one_line_that_names_its_cause(error, message):
    app = typer.Typer()

    @app.command()
    def fail():
        with plain_messages():
            raise error

    result = CliRunner().invoke(app)
    assert (result.exit_code, result.output) == (1, message)
