"""Which column of a second table holds the first one's ids."""

from collections.abc import Callable

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.tabular.roles import only_counts_rows


def id_column(table: Table, known: set[str], name: str, key: Callable[[str], str] = str) -> str:
    """The column of this `name` if it holds any of the `known` ids, or else the one that holds the most.

    Numbers that are ids can also be row numbers or measurements. Measurements repeat, and ids do not.
    """
    texts = {column: list(map(key, table.texts(column))) for column in table.distinct_names}
    counts = {column: len(known.intersection(own)) for column, own in texts.items()}
    if not counts:
        raise ValueError(f"{table.source} has no column of ids with a name of its own.")
    best = max(counts, key=counts.__getitem__)
    rivals = [
        column
        for column, count in counts.items()
        if 2 * count >= counts[best] > 0 and count == sum(text in known for text in texts[column])
    ]
    rivals = [column for column in rivals if not only_counts_rows(table, column)] or rivals
    if namesakes := [column for column in rivals if key(column) == key(name)]:
        return namesakes[0]
    if len({tuple(texts[column]) for column in rivals}) > 1:
        raise ValueError(
            f"{table.source}: the ids could be in {listing(rivals)}, which disagree. Rename the right one {name!r}."
        )
    return rivals[0] if rivals else best
