"""Machine code on disk, in place of numba's own cache.

That one misses edits to a kernel's callees, fails on a damaged file, and numbers its files in a shared index, so
that processes which write at once can leave one processor's code under another's name. Here a file's name is a
hash of all that decides its code, and the file begins with its own checksum.
"""

import contextlib
import functools
import hashlib
import pickle
import secrets
import sys
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

import soslasso
from soslasso.runtime.fingerprint import fingerprint
from soslasso.runtime.linking import Callee
from soslasso.runtime.progress import announce_compiling

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# The files that shape the code of kernels that do not name them.
_COMPILER = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("linking.py", "returning.py"))
_VERSIONS = (soslasso.__version__, numba.__version__, sys.version, hashlib.sha256(_COMPILER).hexdigest())


def keep_on_disk(compiled: Any, *settings: Any) -> None:
    """Give this cache to a numba dispatcher, or to a C callback with the `settings` that it is compiled with."""
    compiled._cache = _DiskCache(compiled, settings)


def cache_folder(compiled: Any) -> Path | None:
    """Where this kernel is kept, if anywhere is writable."""
    storage = compiled._cache._storage
    return None if storage is None else Path(storage.locator.get_cache_path())


class _DiskCache(caching.NullCache):
    def __init__(self, compiled: Any, settings: tuple[Any, ...]) -> None:
        self._compiled = compiled
        self._settings = settings

    @functools.cached_property
    def _storage(self) -> Any:
        """numba's choice of folder, and its way to take machine code apart."""
        try:
            return caching.CompileResultCacheImpl(self._compiled.__wrapped__)
        except RuntimeError:  # no writable folder, or a function typed at a prompt: compile in each process
            return None

    def _file(self, signature: Any, context: Any) -> Path:
        arguments = tuple(getattr(signature, "args", signature))
        processor = context.codegen().magic_tuple()
        key = fingerprint(self._compiled, arguments, self._settings, processor, _VERSIONS)
        name = f"{self._compiled.__name__.strip('<>')}-{key}.nbc"
        return Path(self._storage.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        found = self._read(signature, context)
        if found is None:
            announce_compiling()
        return found

    def _read(self, signature: Any, context: Any) -> Any:
        if self._storage is None:
            return None
        file = self._file(signature, context)
        if "no_cpython_wrapper" in getattr(self._compiled, "targetoptions", ()):
            library = Callee(context.codegen(), file.name)
            context = context.subtarget(codegen=lambda: library)
        # Unpickling can fail in any way. Whatever is wrong with the file, compiling again mends it.
        with contextlib.suppress(Exception):
            content = file.read_bytes()
            checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == _checksum(file, pickled):
                return self._storage.rebuild(context, pickle.loads(pickled))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._storage is None or not self._storage.check_cachable(result):
            return
        file = self._file(signature, result.target_context)
        pickled = serialize.dumps(self._storage.reduce(result))
        partial = file.with_suffix(f".partial-{secrets.token_hex(4)}")
        # A full disk costs only the time to compile again.
        with contextlib.suppress(OSError):
            try:
                partial.write_bytes(_checksum(file, pickled) + pickled)
                partial.replace(file)
            finally:
                partial.unlink(missing_ok=True)


def _checksum(file: Path, pickled: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + pickled).digest()
