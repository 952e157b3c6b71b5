"""One live run per folder, on storage that has no locks."""

import os
import platform
import re
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from ml4ray.errors import InputError, RunError
from ml4ray.runs import outages
from ml4ray.runs.outages import Outage, Patience
from ml4ray.runs.store import Store

FOLDER = "lease"
RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 45.0
# A holder starts a write only in this first part of its lease, so that the write ends within it.
SAFE_SHARE = 1 / 3
_CLAIM = r"[0-9a-f]{8}\.claim"
_FIELDS = {"host", "machine", "pid", "born", "expires"}


def _machine() -> str:
    """Name the space in which a process id means something."""
    name = platform.node()
    with suppress(OSError):
        name += Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        name += os.readlink("/proc/self/ns/pid")
    return name


def _alive(holder: dict[str, Any]) -> bool | None:
    """Whether the holder's process runs, or None if that cannot be known from here."""
    if holder["machine"] != _machine():
        return None
    with suppress(psutil.Error):
        process = psutil.Process(holder["pid"])
        same = abs(process.create_time() - holder["born"]) < 2
        return same and process.status() != psutil.STATUS_ZOMBIE
    return False


def lease_files(store: Store) -> list[str]:
    """Return the leases. Content decides too, as a user's 20240131.json has a lease's name."""
    names = (name for name in store.names(FOLDER) if re.fullmatch(r"[0-9a-f]{8}\.json", name))
    holders = {f"{FOLDER}/{name}": store.read_json(f"{FOLDER}/{name}") for name in names}
    return [file for file, h in holders.items() if isinstance(h, dict) and h.keys() >= _FIELDS]


def has_other_files(store: Store) -> bool:
    """Whether the leases' folder holds a file that is neither a lease nor a claim."""
    names = (name for name in store.names(FOLDER) if not re.fullmatch(_CLAIM, name))
    return bool({f"{FOLDER}/{name}" for name in names}.difference(lease_files(store)))


def is_held(store: Store, besides: str | None = None) -> bool:
    files = (file for file in lease_files(store) if file != besides)
    holders = filter(None, map(store.read_json, files))
    return any(_alive(h) or (_alive(h) is None and h["expires"] > time.time()) for h in holders)


def _claim_of(file: str) -> str:
    return file.removesuffix(".json") + ".claim"


def _remove(store: Store, file: str) -> None:
    store.remove(_claim_of(file))
    store.remove(file)


class Lease:
    """A process's hold on a run folder for a block, in which it writes through `store`.

    Each contender writes its own lease and then looks for others, so two cannot both win. Beside
    the lease is a claim: an empty file that is written only once. A rival removes both, so a
    renewal that stalled and then wrote the lease again finds out that the folder is lost.
    """

    def __init__(self, store: Store, patience: Patience) -> None:
        self._patience = patience
        self._waiting, self._once = store.waiting(patience), store.waiting(None)
        self.store = self._waiting.guarded(self._confirm)
        self.holder = uuid.uuid4().hex[:8]
        self._file = f"{FOLDER}/{self.holder}.json"
        self._renewing = threading.Lock()
        self._safe_until = 0.0  # by time.time(), which also counts while a machine is suspended
        self._released, self._withdrawn = threading.Event(), threading.Event()
        self.lost = False

    def __enter__(self) -> Self:
        store, keeper = self._waiting, threading.Thread(target=self._keep, daemon=True)
        try:
            with self._renewing:
                keeper.start()
                (self._safe_until,) = store.each(self._claim, [self._file])
            for file in lease_files(store):
                if file != self._file:
                    self._outlast(file)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        if not self._patience.down:
            ending = self._patience.ending and not self.store.local
            self._withdrawn.wait(outages.GRACE_SECONDS if ending else outages.BRIEF_SECONDS)

    def check(self) -> None:
        if self.lost:
            raise RunError(f"Another run took over {self.store.location} while this one stalled.")

    def _outlast(self, file: str) -> None:
        """Remove a rival's lease once it is known to be dead, or refuse if it is alive."""
        store = self._waiting
        rival = store.read_json(file)
        if rival and (alive := _alive(rival)) is not False:
            give_up = time.monotonic() + min(rival["expires"] - time.time(), EXPIRY_SECONDS)
            while not alive and time.monotonic() < give_up:
                time.sleep(RENEW_SECONDS / 5)
                if not (now := store.read_json(file)):
                    break
                alive = now != rival
            if alive:
                raise InputError(
                    f"{store.location} is in use by a live run (process {rival['pid']} on "
                    f"{rival['host']}). Wait for it, or choose another folder."
                )
        _remove(store, file)

    def _claim(self, store: Store, file: str) -> float:
        safe_until = self._write()
        store.write(_claim_of(file), b"")
        return safe_until

    def _write(self) -> float:
        """Write the lease, and return until when that lets this process start other writes."""
        process, now = psutil.Process(), time.time()
        identity = {"host": platform.node(), "machine": _machine(), "pid": process.pid}
        times = {"born": process.create_time(), "expires": now + EXPIRY_SECONDS}
        self._once.write_json(self._file, identity | times)
        return now + SAFE_SHARE * EXPIRY_SECONDS

    def _renew(self) -> None:
        """Extend the hold, or find that it is lost. Raises an Outage if neither is known yet."""
        store = self._once
        if self.lost or not store.is_file(self._file):
            self.lost = True
            return
        safe_until = self._write()
        # A rival may have seen the lease expired, and be about to remove it. Its own is then there.
        contested = time.time() > self._safe_until and is_held(store, besides=self._file)
        if not store.is_file(_claim_of(self._file)):
            self.lost = True
        elif contested:
            raise Outage(f"Another run is asking for {store.location}.")
        else:
            self._safe_until = safe_until

    def _confirm(self) -> None:
        """Make sure that the folder is still this process's, if a renewal is overdue."""
        if time.time() > self._safe_until:
            with self._renewing:
                while time.time() > self._safe_until and not self._has_ended():
                    self._renew()
        self.check()
        if self._released.is_set():
            raise RunError(f"This run no longer holds {self.store.location}.")

    def _has_ended(self) -> bool:
        return self.lost or self._released.is_set()

    def _keep(self) -> None:
        """Renew the lease until it is released or lost, and then remove it."""
        while not self.lost and not self._released.wait(RENEW_SECONDS):
            with suppress(RunError), self._renewing:  # the storage may be back by the next renewal
                self._renew()
        # This outlasts an outage, or else the lease would block the folder while the process lives.
        quietly = Patience(outages.LONG_SECONDS, tell=lambda message: None)
        with suppress(RunError, OSError), self._renewing:
            _remove(self._once.waiting(quietly), self._file)
            if self.store.local:
                (self.store.local / FOLDER).rmdir()
        self._withdrawn.set()
