"""What lets scikit-learn clone and search the parameters of a loss or a penalty."""

import dataclasses
from typing import Any, Self, TypeVar

import numpy as np

Plain = TypeVar("Plain")


def shallow_copy(original: Plain) -> Plain:
    """`copy.copy`, for an object that is just its attributes. That would take a twentieth of a small fit's time."""
    twin = object.__new__(type(original))
    vars(twin).update(vars(original))
    return twin


@dataclasses.dataclass(eq=False, repr=False)
class Parameterised:
    """A dataclass that holds its parameters as given, and checks them when it is used."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's arguments."""
        for name, value in params.items():
            if name not in self.get_params():
                known = ", ".join(self.get_params()) or "none"
                raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {known}.")
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        with np.printoptions(threshold=8):
            shown = (
                f"{name}={np.array(value, dtype=object) if isinstance(value, list) else repr(value)}"
                for name, value in self.get_params().items()
                if value is not None
            )
            return f"{type(self).__name__}({', '.join(shown)})"
