"""MNE's epochs, as trials x channels x times."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from soslasso.formats.tables import Table, read_table
from soslasso.runtime.extras import import_extra
from soslasso.study.schema.inputs import EPOCHS

_MM_PER_METRE = 1000


class Epochs(NamedTuple):
    """The good data channels. `kept` numbers the epochs among the `n_events` that there were before any was dropped."""

    X: np.ndarray
    xyz: np.ndarray | None
    seconds: np.ndarray
    table: Table
    kept: np.ndarray
    n_events: int

    def rows_for(self, n_samples: int) -> np.ndarray:
        """X, with rows of NaN for the dropped epochs if the table of samples still lists them."""
        if n_samples != self.n_events or n_samples == len(self.X):
            return self.X
        X = np.full((n_samples, *self.X.shape[1:]), np.nan)
        X[self.kept] = self.X
        return X


def are_epochs(file: Path) -> bool:
    return file.name.lower().endswith(EPOCHS)


def read_epochs(file: Path) -> Epochs:
    """Their table has any metadata, and each epoch's event in the column "event"."""
    mne = import_extra("mne", "eeg")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of names that do not end in -epo.fif
            epochs = mne.read_epochs(file, verbose="error").pick("data", exclude="bads")
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # damage surfaces in many ways
        raise ValueError(f"{file} is damaged, or does not hold MNE's epochs ({error})") from None
    names = {code: name for name, code in epochs.event_id.items()}
    columns = pd.DataFrame({"event": [names[code] for code in epochs.events[:, 2]]})
    if epochs.metadata is not None:
        columns = columns.assign(**epochs.metadata.reset_index(drop=True).rename(columns=str))
    table = read_table(columns)
    table.source = str(file)
    places = np.array([channel["loc"][:3] for channel in epochs.info["chs"]])
    xyz = places * _MM_PER_METRE if np.isfinite(places).all() and places.any(axis=1).all() else None
    return Epochs(epochs.get_data(copy=False), xyz, epochs.times, table, epochs.selection, len(epochs.drop_log))
