"""What every table of the study file has in common."""

import difflib
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def listed(value: Any) -> Any:
    """A list as it is, and any other value in a list of its own."""
    return value if isinstance(value, list | tuple) else [value]


Item = TypeVar("Item")
Several = Annotated[list[Item], BeforeValidator(listed), Field(min_length=1)]
Label = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
# An id becomes part of file names.
SubjectId = Annotated[Label, Field(pattern=r"^\w[\w.+ -]{0,99}$")]
Size = float | list[float]


class Section(BaseModel):
    """A table of the file. An unknown key is refused, with the nearest known one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True)
    top_keys: ClassVar[set[str]] = set()  # those of the whole file

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                near = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean '{near[0]}'?" if near else f"use {', '.join(cls.model_fields)}"
                if key in Section.top_keys:
                    hint = "it belongs at the top of the file, above the first [table]"
                raise ValueError(f"unknown key '{key}'; {hint}")
        return table

    def refuse(self, reason: str, *keys: str) -> None:
        """Refuse these keys, or else all the table's, if they were given: they would be ignored."""
        for key in keys or type(self).model_fields:
            if key in self.model_fields_set and getattr(self, key) is not None:
                raise ValueError(f"'{key}' cannot apply, since {reason}")
