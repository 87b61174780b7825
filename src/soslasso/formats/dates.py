"""Dates as people write them."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_DAY, _MONTH, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])", r"(1[89]|2[01])\d\d"
# English names, and the stems by which other Western European languages differ.
_MONTH_NAME = (
    r"(j[aä]n|f[eé][bv]|m[aä]r|a[bpv]r|m[ae][iy]|ju[iln]|aug|sep|o[ckt]t|nov|d[eé][cz]"
    r"|ene|gen|mrt|mag|giu|lug|ago|ao[uû]|set|out|dic)[a-zà-ž]{0,7}\.?"
)
_SHORT_MONTH_NAME = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_FULL_MONTH_NAME = "(january|february|march|april|may|june|july|august|september|october|november|december)"
_SPELLINGS = (
    rf"{_YEAR}([-/._]|\. |年|년 ?){_MONTH}([-/._]|\. |月|월 ?){_DAY}[.日일]?",
    rf"{_DAY}([-/.]|\. ){_DAY}([-/.]|\. )({_YEAR}|\d\d)",
    rf"\d\d[-/]{_MONTH}[-/]\d\d",
    rf"{_DAY}(st|nd|rd|th|er)?[-/. ]*(de |of )?{_MONTH_NAME}[-/, ]*(de )?({_YEAR}|\d\d)",
    rf"{_MONTH_NAME}[-/ ]?{_DAY}(st|nd|rd|th)?[-/, ]+({_YEAR}|\d\d)",
    rf"{_YEAR}[-/ ]?{_MONTH_NAME}([-/ ]?{_DAY})?|{_MONTH_NAME}[-/, ]+{_YEAR}",
    rf"{_SHORT_MONTH_NAME}([-/ ]\d\d?|{_YEAR})|{_DAY}[-/ ]{_SHORT_MONTH_NAME}",
    rf"{_FULL_MONTH_NAME} {_DAY}(st|nd|rd|th)?|{_DAY}(st|nd|rd|th)? {_FULL_MONTH_NAME}",
    rf"{_YEAR}[-/](0[1-9]|1[0-2])|{_MONTH}[-/]{_YEAR}|{_YEAR}年{_MONTH}月",
    rf"{_YEAR}[- ]?(q[1-4]|w[0-5]\d(-\d)?|m\d\d?)|q[1-4][-/ ]{_YEAR}",
    rf"{_YEAR}[01]\d[0-3]\dt\d{{4,6}}z?",
    rf"{_SHORT_MONTH_NAME} +{_DAY} [\d:]+( [a-z]+)? {_YEAR}",
)
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |[a-zà-ž]+, )?"
_TIME = r"((,? +(at )?|[t:_])\d\d?([:.h]\d\d.{0,25})?)?"
DATE = rf"(?i)^{_WEEKDAY}({'|'.join(_SPELLINGS)}){_TIME}$"


def count_days(dates: Sequence[str]) -> np.ndarray:
    """Days since 1970. NaN stands for a date that cannot be read, or whose day and month could be swapped."""
    year_last = [re.match(r"(\d\d?)[-/.] ?(\d\d?)[-/.]", date) for date in dates]
    day_first, month_first = (any(int(found[part]) > 12 for found in year_last if found) for part in (1, 2))
    any_day_first = day_first and not month_first
    times = pd.to_datetime(pd.Series(dates), format="mixed", dayfirst=any_day_first, utc=True, errors="coerce")
    days = np.array((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1), float)
    if day_first == month_first:
        days[[found is not None for found in year_last]] = np.nan
    return days
