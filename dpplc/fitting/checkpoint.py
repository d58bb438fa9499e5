"""The file from which a stopped fit resumes.

It holds draws and the chains' states, not parses: those follow from the data and the seed, so a
resumed fit grows them again.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from dpplc.errors import Error
from dpplc.options import FitOptions
from dpplc.posterior import Posterior
from dpplc.sampling.chain import Snapshot
from dpplc.seeds import root_seed
from dpplc.storage.atomic import as_path, check_writable
from dpplc.storage.container import read_container, reading, write_container

_KIND = "checkpoint"
_MIN_INTERVAL_SECONDS = 1.0
# Saves are spaced so that they take at most this share of the time.
_SAVING_SHARE = 0.05


@dataclass
class _Entry:
    """One posterior: its chains while they run, and then its draws."""

    signature: str
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    posterior: Posterior | None = None

    def to_content(self) -> dict[str, Any]:
        posterior = self.posterior
        return {
            "signature": self.signature,
            "snapshots": {str(chain): state for chain, state in self.snapshots.items()},
            "posterior": posterior
            and {f.name: getattr(posterior, f.name) for f in fields(posterior)},
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        snapshots = {int(chain): dict(state) for chain, state in content["snapshots"].items()}
        draws = content["posterior"]
        return cls(content["signature"], snapshots, None if draws is None else Posterior(**draws))


class Checkpoint:
    """A fit's progress, mirrored in a file. Chains side by side may share it.

    Opening one checks the options and the seed against any file that exists, and ``match_data``
    checks the rows. As a context, it saves on the way out.
    """

    def __init__(self, path: Path, options: FitOptions) -> None:
        check_writable(path)
        self._path = as_path(path)
        self._options = options.affecting_draws()
        self.seed = root_seed(options.random_state)
        self._data: str | None = None
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()
        self._interval = _MIN_INTERVAL_SECONDS
        self._saved_at = -np.inf
        self._snapshot_at: dict[tuple[str, int], float] = {}
        self._unsaved = False
        # An empty file is what tempfile and mktemp hand out.
        if self._path.exists() and self._path.stat().st_size:
            self._load(seed_given=options.random_state is not None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            if self._unsaved:
                self._save()

    def match_data(self, digest: str) -> None:
        """Refuse other rows than those that the file was made from."""
        if self._data not in (None, digest):
            raise self._refusal("from other data, or from the same rows in other blocks")
        self._data = digest

    def open_entry(self, name: str, signature: str) -> None:
        """Make room for a posterior, or check that it is the one that the file holds."""
        with self._lock:
            if self._entries.setdefault(name, _Entry(signature)).signature != signature:
                raise self._refusal("with another parse, by another release or kind of processor")

    def posterior(self, name: str) -> Posterior | None:
        return self._entries[name].posterior

    def snapshot(self, name: str, chain: int) -> Snapshot | None:
        return self._entries[name].snapshots.get(chain)

    def offer_snapshot(
        self, name: str, chain: int, snapshot: Callable[[], Snapshot], *, last: bool
    ) -> None:
        """Take a chain's snapshot, if it is the chain's last or the one held is old."""
        with self._lock:
            now = time.monotonic()
            if last or now - self._snapshot_at.get((name, chain), -np.inf) >= self._interval:
                self._entries[name].snapshots[chain] = snapshot()
                self._note_change()
                self._snapshot_at[name, chain] = time.monotonic()

    def keep_posterior(self, name: str, posterior: Posterior) -> None:
        """Replace a posterior's chains by their draws."""
        with self._lock:
            entry = self._entries[name]
            if entry.posterior is None:
                self._entries[name] = _Entry(entry.signature, posterior=posterior)
                self._note_change()

    def _note_change(self) -> None:
        self._unsaved = True
        if time.monotonic() - self._saved_at >= self._interval:
            self._save()

    def _save(self) -> None:
        start = time.monotonic()
        content = {
            "options": self._options,
            "seed": str(self.seed.entropy),
            "data": self._data,
            "posteriors": {name: entry.to_content() for name, entry in self._entries.items()},
        }
        write_container(self._path, _KIND, content)
        self._unsaved, self._saved_at = False, time.monotonic()
        self._interval = max(_MIN_INTERVAL_SECONDS, (self._saved_at - start) / _SAVING_SHARE)

    def _load(self, seed_given: bool) -> None:
        content = read_container(self._path, _KIND)
        with reading(str(self._path), _KIND):
            options = {name: content["options"][name] for name in self._options}
            seed = np.random.SeedSequence(int(content["seed"]))
            self._data = str(content["data"])
            entries = content["posteriors"].items()
            self._entries = {name: _Entry.from_content(entry) for name, entry in entries}
        for name, value in self._options.items():
            if options[name] != value:
                raise self._refusal(f"with other options: {name}={options[name]!r}, not {value!r}")
        if seed_given and seed.entropy != self.seed.entropy:
            raise self._refusal("with other options: another random_state")
        self.seed = seed

    def _refusal(self, how: str) -> Error:
        return Error(
            f"The checkpoint {self._path} was made {how}. Repeat the original call to resume, "
            "or delete the file or name another to start afresh."
        )
