"""Pairing by id: runs with their events and confounds, and images with the rows of their table."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.study.reading.bids import entities

# The entities that tell one run from another. The rest, such as space and desc, tell its versions apart.
_RUN_ENTITIES = {"sub", "ses", "task", "acq", "ce", "rec", "dir", "run"}
_NUMBERED = re.compile(r"(run|ses)(?:sion)?[-_ ]?(\d+)", re.IGNORECASE)
_FOLDERS_READ = 3  # sub-01/ses-1/func
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+|/")
_PERSON_COLUMN = re.compile(r"(participant|subject|subj|sub|patient|person|e)?[ _.-]?(id|no|number)?", re.IGNORECASE)
_LONGEST_ID = 16  # in tokens
_LONGEST_PREFIX = 5  # letters in front of a name, as in SPM's swra
_SHORTEST_ABBREVIATION = 3

LEAVE_OUT = "Add the image, or leave the row out with an 'include' column."
_FILL_IN = 'To read only the images that it lists, put a column in their path, as in "{participant_id}.nii".'

Tokens = tuple[str, ...]


def _tokens(text: str) -> Tokens:
    """Words, numbers and folder boundaries, whatever their case, padding and punctuation."""
    found = _TOKEN.findall(text.casefold().replace("\\", "/"))
    return tuple(token.lstrip("0") or "0" for token in found)


def _run_identity(file: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for name in file.parts[-1 - _FOLDERS_READ :]:
        if name == file.name or _NUMBERED.fullmatch(name):
            found |= {key.lower(): str(int(number)) for key, number in _NUMBERED.findall(name)}
        found |= entities(name)
    return {key: value.casefold() for key, value in found.items() if key in _RUN_ENTITIES}


def _distinguishing_tokens(files: Sequence[Path]) -> list[Tokens]:
    counts = [Counter(_tokens(str(file))) for file in files]
    shared = Counter({token: min(count[token] for count in counts) for token in counts[0]})
    return [tuple(sorted((count - shared).elements())) for count in counts]


def _closest(image: Path, identities: dict[Path, dict[str, str]], kind: str) -> list[Path]:
    """The files whose ids agree with the image's in the most ways, and differ in none."""
    own = _run_identity(image)
    agreements = {
        file: len(own.keys() & other.keys())
        for file, other in identities.items()
        if all(own.get(key, value) == value for key, value in other.items())
    }
    if not agreements:
        raise ValueError(
            f"no {kind} file has the subject, session, task and run of {image}. "
            f"There are {listing([file.name for file in identities])}."
        )
    return [file for file, count in agreements.items() if count == max(agreements.values())]


def pair_with_runs(images: Sequence[Path], files: Sequence[Path], kind: str) -> list[Path]:
    """Each run's file of one kind, "events" or "confounds". Only files without ids are taken in order."""
    identities = {file: _run_identity(file) for file in files}
    closest = [_closest(image, identities, kind) for image in images]
    if all(len(candidates) == 1 for candidates in closest):
        paired = [file for (file,) in closest]
        # In BIDS, an events file that names no run is inherited by them all.
        inherited = all(file.name.endswith("events.tsv") for file in paired)
        distinct_runs = len({tuple(_run_identity(image).items()) for image in images}) == len(images)
        if len(set(paired)) == len(paired) or (inherited and distinct_runs):
            return paired
    if len(files) != len(images):
        raise ValueError(f"there are {len(images)} runs ({images[0]}...) but {len(files)} {kind} files ({files[0]}...)")
    by_tokens = dict(zip(_distinguishing_tokens(files), files, strict=True))
    wanted = _distinguishing_tokens(images)
    paired = [by_tokens[tokens] for tokens in wanted] if sorted(wanted) == sorted(by_tokens) else list(files)
    for image, file, candidates in zip(images, paired, closest, strict=True):
        if file not in candidates:
            raise ValueError(f"it is unclear which {kind} file goes with {image}. Give both the same BIDS name.")
    return paired


def _phrases(file: Path) -> set[Tokens]:
    """Each stretch of a path that could be an id."""
    tokens = _tokens(str(file))
    phrases = set()
    for start, word in enumerate(tokens):
        for end in range(start + 1, min(start + _LONGEST_ID, len(tokens)) + 1):
            phrases.add(tokens[start:end])
            if start and tokens[start - 1] == "/" and word.isalpha() and end > start + 1:
                cuts = range(1, min(len(word), _LONGEST_PREFIX + 1))
                phrases.update((word[cut:], *tokens[start + 1 : end]) for cut in cuts)
    return phrases


def _word_before(column: str, numbers_after: dict[str, set[str]]) -> str | None:
    """The word that stands before a column's numbers in the paths, if they are there.

    Numbers alone prove nothing: beta_0007 need not show stimulus 7.
    """
    words = [word for word, numbers in numbers_after.items() if len(numbers) > 1]
    name = column.casefold()
    named = [word for word in words if len(word) >= _SHORTEST_ABBREVIATION and name.startswith(word)]
    if not named and _PERSON_COLUMN.fullmatch(name):
        named = words
    return max(named, key=lambda word: len(numbers_after[word]), default=None)


def _id_columns(table: Table, files: Sequence[Path]) -> dict[str, tuple[list[Tokens], list[Tokens]]]:
    """The columns whose values are in the paths. For each, every row's value and every file's, which may be empty."""
    numbers_after = defaultdict(set)
    for tokens in map(_tokens, map(str, files)):
        for word, number in itertools.pairwise(tokens):
            if number.isdigit() and not word.isdigit():
                numbers_after[word].add(number)
    columns = {}
    for name, count in Counter(table.names).items():
        if count > 1:
            continue
        if not table.is_numeric(name):
            columns[name] = [_tokens(text.removeprefix("./")) for text in table.texts(name)]
        elif word := _word_before(name, numbers_after):
            columns[name] = [(word, *_tokens(text.removesuffix(".0"))) for text in table.texts(name)]
    values = {value for column in columns.values() for value in column}
    carried = [_phrases(file) & values for file in files]
    everywhere = set.intersection(*carried)

    def likeness(value: Tokens) -> tuple[bool, int, Tokens]:
        """What every path has is a last resort. Otherwise the longest wins, since sub-1 is also in sub-1b."""
        return value not in everywhere, len(value), value

    found = {}
    for name, of_rows in columns.items():
        distinct = set(of_rows)
        of_files = [max(own & distinct, key=likeness, default=()) for own in carried]
        seen = set(of_files) - {()}
        mostly = 2 * len(seen) > len(distinct) and 2 * of_files.count(()) < len(files)
        if len(seen) > 1 and (mostly or _PERSON_COLUMN.fullmatch(name)):
            found[name] = of_rows, of_files
    return found


def images_of_rows(
    table: Table, volumes: dict[Path, int], needed: np.ndarray
) -> tuple[dict[Path, np.ndarray], list[str]]:
    """The rows that each image's volumes belong to, and the columns that showed it.

    Images and rows with the same ids, or with none, meet in order. Only the `needed` rows must have an image.
    """
    columns = _id_columns(table, list(volumes)) if len(volumes) > 1 else {}
    rows, files = defaultdict(list), defaultdict(list)
    for row in range(len(table)):
        rows[tuple(of_rows[row] for of_rows, _ in columns.values())].append(row)
    for index, file in enumerate(volumes):
        files[tuple(of_files[index] for _, of_files in columns.values())].append(file)
    for ids, own in rows.items():
        if ids not in files and needed[own].any():
            raise ValueError(f"{table.source} has no image for {_describe(table, own[0], columns)}. {LEAVE_OUT}")
    paired = {}
    for ids, own in files.items():
        if ids not in rows:
            raise ValueError(f"{own[0]} has no row in {table.source}, going by {listing(list(columns))}. {_FILL_IN}")
        which = f" for {_describe(table, rows[ids][0], columns)}" if columns else ""
        paired |= deal_rows(np.array(rows[ids]), {file: volumes[file] for file in own}, table.source, which)
    return paired, list(columns)


def deal_rows(rows: np.ndarray, volumes: dict[Path, int], source: str, which: str = "") -> dict[Path, np.ndarray]:
    """Hand rows to images in order, one for each volume."""
    ends = np.cumsum(list(volumes.values()))
    if ends[-1] != len(rows):
        have = "has" if len(volumes) == 1 else "and the other images have"
        raise ValueError(f"{source} has {len(rows)} rows{which}, but {next(iter(volumes))} {have} {ends[-1]} volumes")
    return dict(zip(volumes, np.split(rows, ends[:-1]), strict=True))


def _describe(table: Table, row: int, columns: Iterable[str]) -> str:
    return ", ".join(f"{name} {table.texts(name)[row]!r}" for name in columns)
