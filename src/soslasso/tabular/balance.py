"""Keeping probabilities as risks when the classes are weighted equally."""

import numpy as np

from soslasso import solvers
from soslasso.tabular.encoded import EncodedTable


def risk_shift(data: EncodedTable, coef: np.ndarray, intercept: np.ndarray, train: np.ndarray) -> np.ndarray:
    """What to add to a balanced model's intercepts, so that each class's mean probability is its share of `train`.

    Adding the log of the shares would be right only for coefficients that are not shrunk.
    """
    tasks = zip(data.filled(train), coef, intercept, strict=True)
    margins = [X @ own.T + constant for X, own, constant in tasks]
    fit = solvers.path(
        [np.zeros((len(margin), 1)) for margin in margins],
        data.split(data.y),
        loss=data.loss,
        alphas=[1.0],
        sample_weight=data.split(data.weights * train),
        offset=margins if data.loss == "multinomial" else [margin[:, 0] for margin in margins],
        warn=False,
    )
    return fit.intercept.reshape(intercept.shape)
