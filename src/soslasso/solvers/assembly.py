"""From the solvers' fits to a `PathResult` in the caller's units."""

import functools
import itertools

import numpy as np
from scipy import sparse

from soslasso.runtime.arrays import Floats, Ints
from soslasso.runtime.parameters import shallow_copy
from soslasso.solvers.fitter import Fitter
from soslasso.solvers.regression import Regression
from soslasso.solvers.result import PathResult
from soslasso.solvers.walk import CertifiedFit


@functools.lru_cache(maxsize=16)
def _blank(shape: tuple[int, int]) -> sparse.csr_array:
    """A matrix to copy and fill in. SciPy's constructor would take a tenth of a small fit's time."""
    return sparse.csr_array(shape)


def _matrix(indptr: Ints, columns: Ints, values: Floats, width: int) -> sparse.csr_array:
    matrix = shallow_copy(_blank((len(indptr) - 1, width)))
    index = np.int32 if max(width, len(columns)) < 2**31 else np.int64
    matrix.data, matrix.indices, matrix.indptr = values, columns.astype(index), indptr.astype(index)
    return matrix


def _nonzeros(rows: list[tuple[Ints, Floats]]) -> tuple[Ints, Ints, Floats]:
    """Rows of (columns, values), in CSR form."""
    columns, values = map(np.concatenate, zip(*rows, strict=True))
    used, ends = values.nonzero()[0], itertools.accumulate((len(own) for own, _ in rows), initial=0)
    return used.searchsorted(list(ends)), columns[used], values[used]


def _coefficients(regression: Regression, fits: list[CertifiedFit]) -> tuple[sparse.csr_array, Floats]:
    """The coefficients, and the intercepts as alphas x blocks."""
    stack, count, n_blocks = regression.stack, len(fits), len(regression.blocks)
    indptr, ids, values = _nonzeros([(fit.coefficients.ids, fit.coefficients.values) for fit in fits])
    values, block = values * regression.factor[ids], stack.block_of(ids)
    intercept = np.zeros((count, n_blocks))
    if regression.fit_intercept:
        shift = stack.per_column([design.shift for design in regression.blocks], -1.0)
        place = np.arange(count).repeat(indptr[1:] - indptr[:-1]) * n_blocks + block
        intercept = regression.level.ravel() - np.bincount(place, values * shift[ids], intercept.size).reshape(
            count, -1
        )
    if stack.ones:
        feature = ids != stack.intercepts[block]
        indptr = np.append(0, feature.cumsum())[indptr]
        ids, values = (ids - block)[feature], values[feature]
    return _matrix(indptr, ids, values, stack.n_columns - len(stack.intercepts)), intercept


def _set_norms(set_numbers: Ints, fits: list[CertifiedFit]) -> sparse.csr_array | None:
    if not len(set_numbers):
        return None
    rows = [(fit.coefficients.set_numbers, fit.coefficients.set_norms) for fit in fits]
    return _matrix(*_nonzeros(rows), int(set_numbers.max()) + 1)


def assemble(fitter: Fitter, alphas: Floats, fits: list[CertifiedFit]) -> PathResult:
    regression = fitter.regression
    data, (coef, intercept) = regression.data, _coefficients(regression, fits)
    if fitter.box is not None:  # changing units can round a coefficient past its bound
        coef.data = coef.data.clip(*fitter.box[:, coef.indices])
    shape = (len(data.y),) * data.multi_task + data.output_shape
    intercept = intercept.reshape(len(fits), *shape)
    if regression.loss.couples_outputs:  # only their differences count
        intercept -= intercept.mean(axis=-1, keepdims=True)
    loss, objective, gap, error = np.array([(fit.loss, fit.objective, fit.gap, fit.error) for fit in fits]).T.copy()
    to_explain, rounding = fitter.intercepts_loss(), regression.null_loss - regression.start_loss
    designs = regression.blocks[:: data.n_outputs]
    return PathResult(
        alphas=alphas,
        coef=coef,
        intercept=intercept,
        objective=objective + regression.saturated,
        gap=gap,
        error=error,
        converged=np.array([fit.converged for fit in fits]),
        n_iter=np.array([fit.n_iter for fit in fits]),
        training_loss=loss + regression.saturated,
        null_objective=fitter.null.loss + regression.saturated,
        alpha_max=fitter.alpha_max,
        penalty=fitter.penalty,
        loss=regression.loss.name,
        n_features=data.n_features,
        n_outputs=data.n_outputs,
        multi_task=data.multi_task,
        classes=data.classes,
        feature_names=data.feature_names if any(data.feature_names) else None,
        set_norms=_set_norms(fitter.term.set_numbers, fits),
        history=[fit.history for fit in fits if fit.history is not None] or None,
        fitted_loss=regression.loss,
        max_iter=fitter.max_iter,
        deviance_explained=1 - loss / to_explain if to_explain > rounding else np.full(len(loss), np.nan),
        codings=data.codings if any(data.codings) else None,
        spreads=[design.spread for design in designs],
        fills=[design.fill for design in designs] if any(design.fill is not None for design in designs) else None,
    )
