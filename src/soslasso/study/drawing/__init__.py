"""Pictures of brains, from plain arrays and images."""

import numpy as np


def strongest(volume: np.ndarray, along: int) -> np.ndarray:
    """The value farthest from zero on each line of sight, as an image."""
    return np.take_along_axis(volume, np.abs(volume).argmax(along, keepdims=True), along).squeeze(along).T
