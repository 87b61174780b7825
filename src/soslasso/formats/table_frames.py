"""Data frames and Parquet files, whose columns have types."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from soslasso.formats.table_layout import TEXT, CellGrid

_EXACT_INTEGERS = 2**53


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    """A pandas frame, whose categoricals are those that the table's writer declared."""
    frame = table.to_pandas()
    # Parquet keeps a categorical of numbers as plain numbers, and pandas notes its type beside them.
    described = (table.schema.pandas_metadata or {}).get("columns", ())
    declared = {column["name"] for column in described if column["pandas_type"] == "categorical"}
    for name in declared.intersection(frame):  # the frame's own astype would copy every column, one by one
        frame[name] = frame[name].astype("category")
    # The order of a polars Categorical, unlike an Enum's, is an accident of the session.
    for field in table.schema:
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            frame[field.name] = frame[field.name].astype(object)
    return frame


def _as_pandas(source: Any) -> pd.DataFrame:
    if hasattr(source, "collect_schema"):  # polars, which may be lazy
        source = source.lazy().collect()
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.DataFrame | pd.Series):
        return _from_arrow(pa.table(source))
    return pd.DataFrame(source)


def _as_text(column: pd.Series) -> pa.Array:
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if column.dtype.kind not in "bMm" and column.dtype != "string":
        column = column.astype(object).map(str).astype(object).mask(column.isna(), None)
    return pa.chunked_array(pa.array(column)).cast(TEXT).fill_null("").combine_chunks()


def frame_grid(source: Any) -> CellGrid:
    """Take a frame's numbers as they are. Only its other columns become text."""
    frame = _as_pandas(source).infer_objects()
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        name = str(frame.index.name or "")
        frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
        frame.insert(0, name, frame.index.to_flat_index(), allow_duplicates=True)
    if frame.shape[1] == 0:
        raise ValueError("it is empty")
    is_stored = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    stored = np.full(frame.shape, np.nan)
    stored[:, is_stored] = frame.loc[:, is_stored].to_numpy(float, na_value=np.nan)
    # A long identifier has more digits than a float holds, and the error for an infinity shows its text.
    limits = [_EXACT_INTEGERS if dtype.kind in "iu" else np.inf for dtype in frame.dtypes]
    is_stored &= ~(np.abs(stored) >= limits).any(axis=0)
    places, texts, categories = np.full(frame.shape, -1, np.int32), [pa.array([], TEXT)], {}
    for count, place in enumerate(np.flatnonzero(~is_stored)):
        column = frame.iloc[:, place]
        texts.append(_as_text(column))
        places[:, place] = count * len(frame) + np.arange(len(frame))
        if column.dtype == "category":
            categories[int(place)] = [str(label).strip() for label in column.cat.categories]
    cells = pc.utf8_trim_whitespace(pa.concat_arrays(texts))
    return CellGrid(list(map(str, frame.columns)), cells, places, np.arange(1, len(frame) + 1), 0, stored, categories)
