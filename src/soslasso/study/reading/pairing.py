"""Pairing by id: runs with their events and confounds, and images with the rows of their table."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from soslasso.formats.labels import listing
from soslasso.formats.tables import Table
from soslasso.study.reading.bids import entities

# The entities that tell one run from another. The rest, such as space and desc, tell its versions apart.
_RUN_ENTITIES = {"sub", "ses", "task", "acq", "ce", "rec", "dir", "run"}
_NUMBERED = re.compile(r"(run|ses)(?:sion)?[-_ ]?(\d+)", re.IGNORECASE)
_SIDE = re.compile(r"(?<![a-z])(l|r|lh|rh|left|right)(?![a-z])", re.IGNORECASE)
_SIDE_MARK = re.compile(r"hemi-[LR]|(?<![a-z])[lr]h(?![a-z])|(?<=\.)[LR](?=\.)")
_FOLDERS_READ = 3  # sub-01/ses-1/func
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+|/")
_PERSON = re.compile(r"e?id|(\w+_)?(participant|subject|subj|sub|patient|person)[ _.-]?(id|no|number)?", re.IGNORECASE)
# Estimates are numbered after these words, as SPM's and FSL's are, whatever they are of.
_COUNTED = {"beta", "con", "spmt", "pe", "cope", "tstat", "zstat", "vol", "volume", "trial"}
_LONGEST_ID = 16  # in tokens
_LONGEST_PREFIX = 5  # letters in front of a name, as in SPM's swra
_SHORTEST_ABBREVIATION = 3

Tokens = tuple[str, ...]


def _tokens(text: str) -> Tokens:
    """Words, numbers and folder boundaries, whatever their case, padding and punctuation."""
    found = _TOKEN.findall(text.casefold().replace("\\", "/"))
    return tuple(token.lstrip("0") or "0" for token in found)


def run_identity(file: Path) -> dict[str, str]:
    """The subject, session, task, run and so on that a file's path names."""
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
    own = run_identity(image)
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
    identities = {file: run_identity(file) for file in files}
    closest = [_closest(image, identities, kind) for image in images]
    if all(len(candidates) == 1 for candidates in closest):
        paired = [file for (file,) in closest]
        # In BIDS, an events file that names no run is inherited by them all.
        inherited = all(file.name.endswith("events.tsv") for file in paired)
        distinct_runs = len({tuple(run_identity(image).items()) for image in images}) == len(images)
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


def pair_hemispheres(left: Sequence[Path], right: Sequence[Path]) -> list[Path]:
    """Each left file's partner, whose path differs only in the words for the side."""
    if len(left) == len(right) == 1:
        return list(right)
    names = [[_tokens(_SIDE.sub("", str(file))) for file in files] for files in (left, right)]
    if any(len(set(own)) < len(own) for own in names):  # the words also name conditions
        names = [[_tokens(_SIDE_MARK.sub("", str(file))) for file in files] for files in (left, right)]
    lefts, rights = (dict(zip(own, files, strict=True)) for own, files in zip(names, (left, right), strict=True))
    if alone := [(lefts | rights)[name] for name in sorted(lefts.keys() ^ rights.keys())]:
        raise ValueError(
            f"{alone[0]} has no file for the other hemisphere, named alike but for L/R, lh/rh or left/right"
        )
    return [rights[name] for name in names[0]]


def _spelt(tokens: Tokens) -> str:
    """One spelling for an id, however its words are parted."""
    return "".join(f"{token}." if token.isdigit() else token for token in tokens)


def _phrases(file: Path) -> set[str]:
    """Each stretch of a path that could be an id."""
    tokens = _tokens(str(file))
    phrases = set()
    for start, word in enumerate(tokens):
        for end in range(start + 1, min(start + _LONGEST_ID, len(tokens)) + 1):
            phrases.add(phrase := _spelt(tokens[start:end]))
            if start and tokens[start - 1] == "/" and word.isalpha() and end > start + 1:
                phrases.update(phrase[cut:] for cut in range(1, min(len(word), _LONGEST_PREFIX + 1)))
    return phrases


def _shared_start(ids: list[Tokens]) -> Tokens:
    places = itertools.takewhile(lambda tokens: len(set(tokens)) == 1, zip(*filter(None, ids), strict=False))
    return tuple(tokens[0] for tokens in places)


def _readings(table: Table, name: str, numbers_after: dict[str, set[str]]) -> Iterator[tuple[list[Tokens], bool]]:
    """The ways in which paths might spell a column's values, each with whether a match would prove them ids."""
    ids = [_tokens(text.removesuffix(".0")) for text in table.texts(name)]
    is_person, is_unique = _PERSON.fullmatch(name), len(set(ids)) == len(ids)
    start: Tokens = ()
    if not table.is_numeric(name):
        yield ids, True
        if not (is_person or is_unique):
            return
        # What all the ids begin and end with may be spelt otherwise in a path: sub-01 as s01, say.
        start = _shared_start(ids)
        n_at_end = len(_shared_start([each[len(start) :][::-1] for each in ids]))
        ids = [each[len(start) : len(each) - n_at_end] for each in ids]
        if not all(token.isdigit() for each in ids for token in each) or max(map(len, ids)) > 1:
            yield ids, True
            return
    # A number alone proves nothing, since beta_0007 need not show stimulus 7.
    numbers, key = {each[0] for each in ids if len(each) == 1}, name.casefold()
    for word in sorted(numbers_after, key=lambda word: len(numbers_after[word] & numbers), reverse=True):
        abbreviates = len(word) >= _SHORTEST_ABBREVIATION and key.startswith(word)
        if abbreviates or word in (key, *start[-1:]) or (is_person and (word not in _COUNTED or key != "id")):
            yield [(word, *each) for each in ids], True
        elif is_unique and word not in _COUNTED and numbers_after[word] <= numbers:
            only_a_count = max(map(int, numbers_after[word])) <= len(ids)
            yield [(word, *each) for each in ids], not only_a_count


def _id_columns(table: Table, files: Sequence[Path]) -> dict[str, tuple[list[str], list[str]]]:
    """The columns whose values are in the paths. For each, every row's value and every file's, which may be empty."""
    numbers_after = defaultdict(set)
    for tokens in map(_tokens, map(str, files)):
        for word, number in itertools.pairwise(tokens):
            if number.isdigit() and not word.isdigit():
                numbers_after[word].add(number)
    varying = {word: numbers for word, numbers in numbers_after.items() if len(numbers) > 1}
    phrases = [_phrases(file) for file in files]
    everywhere = set.intersection(*phrases)

    def likeness(value: str) -> tuple[bool, int, str]:
        """What every path has is a last resort. Otherwise the longest wins, since sub-1 is also in sub-1b."""
        return value not in everywhere, len(value), value

    found, doubtful = {}, []
    for name in table.distinct_names:
        for ids, proves in _readings(table, name, varying):
            distinct = set(of_rows := [_spelt(each) for each in ids])
            of_files = [max(own & distinct, key=likeness, default="") for own in phrases]
            seen = set(of_files) - {""}
            mostly = 2 * len(seen) > len(distinct) and 2 * of_files.count("") < len(files)
            if len(seen) > 1 and (mostly or _PERSON.fullmatch(name)):
                if proves:
                    found[name] = of_rows, of_files
                    break
                if of_rows != of_files:
                    doubtful.append(name)
    if found:
        return found
    if doubtful:
        raise ValueError(
            f"column {doubtful[0]!r} of {table.source} holds the numbers of images like {files[0]}, in another order. "
            f"If they are their ids, put {{{doubtful[0]}}} in the path. If not, add a column of the files' names."
        )
    people = [name for name in table.distinct_names if _PERSON.fullmatch(name) and len(set(table.texts(name))) > 1]
    if people and len({run_identity(file).get("sub") for file in files}) > 1:
        raise ValueError(f"the ids in column {people[0]!r} of {table.source} are not those of images like {files[0]}")
    return {}


def images_of_rows(
    table: Table, volumes: dict[Path, int], needed: np.ndarray, given: list[Path] | None, notes: list[str]
) -> dict[Path, np.ndarray]:
    """The rows that each image's volumes belong to, by their ids or as `given` for each row.

    Images and rows with the same ids, or with none, meet in order. Only the `needed` rows must have an image.
    """
    if given:
        columns: dict[str, tuple[list, list]] = {"the path": (given, list(volumes))}
        texts = {"the path": list(map(str, given))}
    else:
        columns = _id_columns(table, list(volumes)) if len(volumes) > 1 else {}
        texts = {name: table.texts(name) for name in columns}
    if len(volumes) > 1:
        notes.append(f"Images and rows were paired {'by ' + ' and '.join(columns) if columns else 'in order'}.")
    rows, files = defaultdict(list), defaultdict(list)
    for row in range(len(table)):
        rows[tuple(of_rows[row] for of_rows, _ in columns.values())].append(row)
    for index, file in enumerate(volumes):
        files[tuple(of_files[index] for _, of_files in columns.values())].append(file)
    paired: dict[Path, np.ndarray] = {}
    for ids, own in rows.items():
        which = "".join(f" for {name} {column[own[0]]!r}" for name, column in texts.items())
        if images := files.pop(ids, None):
            ends = np.cumsum([volumes[file] for file in images])
            if ends[-1] != len(own):
                have = "has" if len(images) == 1 else "and the other images have"
                raise ValueError(
                    f"{table.source} has {len(own)} rows{which}, but {images[0]} {have} {ends[-1]} volumes"
                )
            paired.update(zip(images, np.split(np.array(own), ends[:-1]), strict=True))
        elif needed[own].any():
            raise ValueError(
                f"{table.source} has no image{which}. Add it, leave the row out with an 'include' column, or "
                "rename a column that only looks like the images' ids."
            )
    if spare := [file for own in files.values() for file in own]:
        raise ValueError(
            f"{spare[0]} has no row in {table.source}, going by {listing(list(columns))}. To read only the images "
            'that it lists, put a column in their path, as in "{participant_id}.nii".'
        )
    return paired
