"""One live run per folder, on storage that has no locks."""

import os
import platform
import re
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from ml4ray.errors import InputError, RunError
from ml4ray.runs.store import Store

FOLDER = "lease"
RENEW_SECONDS = 5.0
EXPIRY_SECONDS = 45.0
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


def is_held(store: Store) -> bool:
    holders = filter(None, map(store.read_json, lease_files(store)))
    return any(_alive(h) or (_alive(h) is None and h["expires"] > time.time()) for h in holders)


class Lease:
    """A process's hold on a run folder, which it renews until it releases it.

    Each contender writes its own file and then looks for others, so two cannot both win.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.holder = uuid.uuid4().hex[:8]
        self._file = f"{FOLDER}/{self.holder}.json"
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, daemon=True)
        self.lost = False

    def acquire(self) -> None:
        self._renew()
        self._renewer.start()
        try:
            for file in lease_files(self._store):
                if file != self._file:
                    self._outlast(file)
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(RunError, OSError):
            self._store.remove(self._file)
            if self._store.local:
                (self._store.local / FOLDER).rmdir()

    def check(self) -> None:
        if self.lost:
            raise RunError(f"Another run took over {self._store.location} while this one stalled.")

    def _outlast(self, file: str) -> None:
        """Remove a rival's lease once it is known to be dead, or refuse if it is alive."""
        rival = self._store.read_json(file)
        if rival and (alive := _alive(rival)) is not False:
            give_up = time.monotonic() + min(rival["expires"] - time.time(), EXPIRY_SECONDS)
            while not alive and time.monotonic() < give_up:
                time.sleep(RENEW_SECONDS / 5)
                if not (now := self._store.read_json(file)):
                    break
                alive = now != rival
            if alive:
                raise InputError(
                    f"{self._store.location} is in use by a live run (process {rival['pid']} on "
                    f"{rival['host']}). Wait for it, or choose another folder."
                )
        self._store.remove(file)

    def _renew(self) -> None:
        process = psutil.Process()
        identity = {"host": platform.node(), "machine": _machine(), "pid": process.pid}
        times = {"born": process.create_time(), "expires": time.time() + EXPIRY_SECONDS}
        self._store.write_json(self._file, identity | times)

    def _keep(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(RunError):  # the storage may be back by the next renewal
                if not self._store.is_file(self._file):
                    self.lost = True
                    return
                self._renew()
