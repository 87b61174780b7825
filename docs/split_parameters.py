"""For the API page: give each of `a, b : type` an entry, since griffe would show a's default for both."""

import re

import griffe

_ENTRY = re.compile(r"^(\w+(?:, \w+)+)( : .*)?$((?:\n    .*)*)", re.MULTILINE)


class SplitParameters(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = _ENTRY.sub(
                lambda entry: "\n".join(name + (entry[2] or "") + entry[3] for name in entry[1].split(", ")),
                obj.docstring.value,
            )
