"""JSON and YAML files, within limits."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from soslasso.runtime.extras import import_extra
from soslasso.runtime.text import decode_text

_MAX_YAML_BYTES = 2**20
_MAX_YAML_VALUES = 10**6
# PyYAML takes 1e-3 for text, and it would be written to params.json as text.
_EXPONENT_FORM = re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$")


def _refuse_repeats(keys: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"the key {repeated[0]!r} is given twice")


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats(key for key, _ in pairs)
    return dict(pairs)


def _parse_yaml(text: str) -> Any:
    yaml = import_extra("yaml", "wisc")
    loader: Any = type("Loader", (yaml.SafeLoader,), {})
    loader.add_implicit_resolver("tag:yaml.org,2002:float", _EXPONENT_FORM, list("-+0123456789"))
    try:
        # Count the values as they would be with every alias written out, before building any.
        pending, count = [yaml.compose(text, loader)], 1
        while pending:
            node, children = pending.pop(), []
            if isinstance(node, yaml.MappingNode):
                _refuse_repeats(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
                children = [part for pair in node.value for part in pair]
            elif isinstance(node, yaml.SequenceNode):
                children = node.value
            pending += children
            if (count := count + len(children)) > _MAX_YAML_VALUES:
                raise ValueError(f"it expands to more than {_MAX_YAML_VALUES:,} values")
        return yaml.load(text, loader)
    except (yaml.YAMLError, LookupError, AttributeError, TypeError) as error:  # the rest: misused tags
        raise ValueError(str(error)) from None


def is_yaml(path: Path) -> bool:
    """Whether the file is named as a stub is."""
    return path.suffix.lower() in (".yaml", ".yml")


def read_document(path: Path, max_bytes: int) -> Any:
    """Read YAML if the name says so, and otherwise JSON."""
    limit = _MAX_YAML_BYTES if is_yaml(path) else max_bytes
    if path.stat().st_size > limit:
        raise ValueError(f"{path} is larger than the {limit >> 20:,} MB limit for such a file.")
    try:
        text = decode_text(path.read_bytes(), path)
        return _parse_yaml(text) if is_yaml(path) else json.loads(text, object_pairs_hook=_json_object)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} cannot be read as {'YAML' if is_yaml(path) else 'JSON'}: {error}") from None
