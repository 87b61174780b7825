"""Arrays that are slow to make from a subject's files, kept under a digest of all that they depend on."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from soslasso.formats.atomic import atomic_file

_FOLDER = "estimates"


def file_digests(files: Iterable[Path]) -> bytes:
    """The digests of the files' contents, end to end."""
    digests = []
    for file in files:
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").digest())
    return b"".join(digests)


def remembered(cache: Path | None, sources: Iterable[bytes | np.ndarray], make: Callable[[], np.ndarray]) -> np.ndarray:
    """What `make` returns, or returned before for the same `sources`."""
    if cache is None:
        return make()
    key = hashlib.sha256()
    for source in sources:
        key.update(source if isinstance(source, bytes) else repr(source.shape).encode() + source.tobytes())
    file = cache / _FOLDER / f"{key.hexdigest()[:32]}.npz"
    # Damage shows in many ways, and at the latest in the archive's checksum.
    with contextlib.suppress(Exception), file.open("rb") as stream, np.load(stream) as archive:
        return archive[file.stem]
    made = make()
    with contextlib.suppress(OSError), atomic_file(file) as partial:  # the study says if its folder is unwritable
        np.savez(partial, allow_pickle=False, **{file.stem: made})
    return made
