"""The file from which a stopped fit resumes.

Beside the draws and the chains' states, it holds each choice that they depend on: the encoding,
the parses and the plans. So it still resumes after the way of making those choices has changed.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from dpplc.errors import Error, warn
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import Scaling
from dpplc.model.files import RECORDS
from dpplc.options import FitOptions
from dpplc.rowstore.blocks import Block, RowStore, Transform
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.chain import Snapshot
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.seeds import root_seed
from dpplc.storage import migrations
from dpplc.storage.atomic import check_writable
from dpplc.storage.container import read_container, reading, write_container
from dpplc.storage.records import from_records, to_records

Value = TypeVar("Value")

_KIND = "checkpoint"
_RECORDS = {**RECORDS, "plan": ChainPlan, "prior": Prior, "scale": Scale}
# Saves are spaced so that they take the first share of the time, or up to the second where the gaps
# would otherwise be long.
_SAVING_SHARES = 0.05, 0.2
# The least and the most of the time so far that a gap should be.
_GAP_SHARES = 0.01, 0.1


class Checkpoint:
    """A fit's progress, mirrored in a file. Chains side by side may share it.

    Opening one checks the options and the seed against any file that exists, and ``match_data``
    checks the rows. As a context, it saves on the way out.
    """

    def __init__(self, path: Path, options: FitOptions) -> None:
        check_writable(path)
        self._path = path
        self._options = options.affecting_draws()
        self._aliases: tuple[tuple[str, Any], ...] = ()  # other values that options may have
        self.seed = root_seed(options.random_state)
        self._data: str | None = None
        self._values: dict[str, Any] = {}
        self._chains: dict[str, dict[str, Snapshot]] = {}
        self._lock = threading.Lock()
        self._opened_at = time.perf_counter()
        self._interval = 0.0
        self._saved_at = -np.inf
        self._snapshot_at: dict[tuple[str, int], float] = {}
        self._unsaved = self._has_failed = False
        # An empty file is what tempfile and mktemp hand out.
        if self._path.exists() and self._path.stat().st_size:
            self._load(seed_given=options.random_state is not None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._unsaved:
                self._save()

    def match_data(self, preparation: Preparation, store: RowStore) -> None:
        """Refuse other rows than those that the file was made from."""
        as_hashed = migrations.rows_as_hashed(self._values, preparation.encoding)
        blocks = b"".join(store.visit([partial(_digest, as_hashed)] * len(store.block_sizes)))
        digests = [
            hashlib.sha256(hashlib.sha256(ascii(form).encode()).digest() + blocks).hexdigest()
            for form in migrations.labels_as_hashed(preparation.classes, preparation.group_ids)
        ]
        if self._data is None:
            self._data = digests[0]
            self._save()
        elif self._data not in digests:
            raise self.refusal("from other data, or from the same rows in other blocks")

    def match_features(self, encoding: Encoding, scaling: Scaling) -> tuple[Encoding, Scaling]:
        """Return the file's own, to which its draws belong. Refuse other columns."""
        self.keep("features", (encoding, scaling))
        before = self.recall("features")
        if not _same_columns(before[0], encoding):
            raise self.refusal("from other data, with other columns")
        return before

    def settle(self, name: str, choose: Callable[[], Value]) -> Value:
        """Return the file's own choice, after making it if there is none."""
        if name not in self._values:
            self.keep(name, choose())
        return self.recall(name)

    def recall(self, name: str, records: Mapping[str, type] | None = None) -> Any:
        """Return what was kept under a name, or None. ``records`` names any dataclasses in it."""
        with reading(str(self._path), _KIND):
            return from_records(self._values.get(name), {**_RECORDS, **(records or {})})

    def keep(self, name: str, value: Any, records: Mapping[str, type] | None = None) -> None:
        """Keep a value under a name, in place of any chains of that name and any steps to it."""
        with self._lock:
            if name not in self._values:
                for step in [other for other in self._values if other.startswith(f"{name}/")]:
                    del self._values[step]
                self._values[name] = _stored(value, records)
                self._chains.pop(name, None)
                self._note_change()

    def replace(self, name: str, value: Any) -> None:
        """Keep the state of unfinished work, in place of its last."""
        with self._lock:
            self._values[name] = _stored(value, None)
            self._note_change()

    def snapshot(self, name: str, chain: int) -> Snapshot | None:
        return self._chains.get(name, {}).get(str(chain))

    def offer_snapshot(
        self, name: str, chain: int, snapshot: Callable[[], Snapshot], *, last: bool
    ) -> None:
        """Take a chain's snapshot, if it is the chain's last or the one held is old."""
        with self._lock:
            now = time.perf_counter()
            if last or now - self._snapshot_at.get((name, chain), -np.inf) >= self._interval:
                self._chains.setdefault(name, {})[str(chain)] = snapshot()
                self._note_change()
                self._snapshot_at[name, chain] = time.perf_counter()

    def _note_change(self) -> None:
        self._unsaved = True
        if time.perf_counter() - self._saved_at >= self._interval:
            self._save()

    def _save(self) -> None:
        if self._data is None:  # the rows are still being read
            return
        start = time.perf_counter()
        content = {
            "options": self._options,
            "aliases": self._aliases,
            "seed": str(self.seed.entropy),
            "data": self._data,
            "values": self._values,
            "chains": self._chains,
        }
        try:
            write_container(self._path, _KIND, content)
            self._unsaved = False
        except Error as failure:
            if not self._has_failed:
                self._has_failed = True
                warn(UserWarning(f"{failure} The fit goes on, but the checkpoint may fall behind."))
        self._saved_at = now = time.perf_counter()
        easy, shortest = ((now - start) / share for share in _SAVING_SHARES)
        least, most = ((now - self._opened_at) * share for share in _GAP_SHARES)
        self._interval = max(min(easy, most), shortest, least)

    def _load(self, seed_given: bool) -> None:
        content = read_container(self._path, _KIND)
        with reading(str(self._path), _KIND):
            # An option that is newer than the file had its default.
            options = FitOptions().affecting_draws() | content["options"]
            self._aliases = tuple(content["aliases"])
            seed = np.random.SeedSequence(int(content["seed"]))
            self._data = str(content["data"])
            self._values = dict(content["values"])
            self._chains = {name: dict(chains) for name, chains in content["chains"].items()}
        for name, value in self._options.items():
            if options[name] != value and (name, value) not in self._aliases:
                raise self.refusal(f"with other options: {name}={options[name]!r}, not {value!r}")
        if seed_given and seed.entropy != self.seed.entropy:
            raise self.refusal("with other options: another random_state")
        self.seed = seed

    def refusal(self, how: str) -> Error:
        """Return the error for a call that is not the one that made the file."""
        return Error(
            f"The checkpoint {self._path} was made {how}. Repeat the original call to resume, "
            "or delete the file or name another to start afresh."
        )


def _digest(as_hashed: Transform, block: Block) -> bytes:
    return replace(block, X=as_hashed(block.X)).digest()


def _stored(value: Any, records: Mapping[str, type] | None) -> Any:
    names = {kind: record for record, kind in {**_RECORDS, **(records or {})}.items()}
    return to_records(_as_tuples(value), names)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list | tuple) else value


def _same_columns(before: Encoding, now: Encoding) -> bool:
    """A column's kind is one of the choices that the file keeps. The digest covers its cells."""
    outlines = [
        ([source.name for source in encoding.sources], encoding.target, encoding.group_column)
        for encoding in (before, now)
    ]
    return outlines[0] == outlines[1]
