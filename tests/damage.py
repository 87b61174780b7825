"""Seeded damage to files, for fuzzing their readers."""

import os
import warnings

import numpy as np


def damaged(original, count=150):
    """Yield copies with bytes changed, removed or repeated. SOSLASSO_FUZZ multiplies their number."""
    rng = np.random.default_rng(0)
    for _ in range(count * int(os.environ.get("SOSLASSO_FUZZ", 1))):
        data, at = bytearray(original), int(rng.integers(len(original)))
        match rng.integers(6):
            case 0:
                del data[at:]
            case 1:
                data[at : at + 8] = data[at : at + 8] * int(rng.choice([0, 2]))
            case 2:
                data[at] = rng.choice(list(original[:200]))
            case _:
                for place in rng.integers(len(data), size=rng.integers(1, 4)):
                    data[place] = rng.choice([0, 127, 255, rng.integers(256)])
        yield bytes(data)


def count_refusals(read, file, count=150):
    """Read damaged copies of `file`. Each must be read, or refused with a ValueError that names it."""
    refusals = 0
    for data in damaged(file.read_bytes(), count):
        file.write_bytes(data)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".* is not Unicode")  # as a damaged byte may well leave it
                read(file)
        except ValueError as error:
            assert file.name in str(error)
            refusals += 1
    return refusals
