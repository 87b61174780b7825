import importlib
import inspect
import pkgutil
import re
from importlib import metadata
from pathlib import Path

import pytest

import soslasso

ROOT = Path(__file__).parent.parent
PUBLIC = ["", ".datasets", ".inference", ".losses", ".penalties", ".plots", ".study", ".tabular", ".tuning", ".wisc"]


@pytest.mark.parametrize("name", [f"soslasso{suffix}" for suffix in PUBLIC])
def test_the_api_page_has_every_public_name(name):
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    documented = [pkgutil.resolve_name(target) for target in re.findall(r"^::: (\S+)", page, re.MULTILINE)]
    module = importlib.import_module(name)
    public = [getattr(module, member) for member in module.__all__]
    assert [item for item in public if not inspect.ismodule(item) and item not in documented] == []


def test_the_versions_agree():
    assert soslasso.__version__ == metadata.version("soslasso")
    assert f"\n## {soslasso.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
