"""Local paths and URIs, behind one filesystem interface."""

import os
import re
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import TypeGuard

import pyarrow as pa
from pyarrow import fs

from ml4ray.errors import InputError

Location = str | os.PathLike[str]
GCS_RETRY_SECONDS = 6  # as long as Arrow tries S3. For GCS, its default is 15 silent minutes.


def is_uri(location: Location) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", str(location)) is not None


def suffix_of(path: str) -> str:
    """Return the ending that names a file's format: .csv for both t.CSV and t.csv.gz."""
    return PurePosixPath(re.sub(r"\.(gz|bz2|zst|lz4)$", "", path.lower())).suffix


def locate(location: Location, *, retrying: bool = True) -> tuple[fs.FileSystem, str]:
    """Return the filesystem and the path on it. Credentials come from the environment.

    An object store's client repeats a failed request for a few seconds, if it is `retrying`.
    """
    if not is_uri(location):
        return fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
    if re.match(r"\w+://[^/]*:[^@]*@", str(location)):
        raise InputError(
            "A URI must not hold credentials, which would reach the job's log. "
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use the node's role."
        )
    try:
        filesystem, path = fs.FileSystem.from_uri(str(location))
        if not re.search(r"[?&]tls_(verify|ca_dir)", str(location)):  # these would be lost
            filesystem = _with_retries(filesystem, retrying)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot open {location}: {error}") from None
    return filesystem, path.rstrip("/")


def _with_retries(filesystem: fs.FileSystem, retrying: bool) -> fs.FileSystem:
    changes: dict[str, object]
    if filesystem.type_name == "gcs":
        changes = {"retry_time_limit": timedelta(seconds=GCS_RETRY_SECONDS if retrying else 0.5)}
    elif filesystem.type_name == "s3" and not retrying:
        changes = {"retry_strategy": fs.AwsStandardS3RetryStrategy(1)}
    else:
        return filesystem
    # Pickling is the only way in which Arrow gives out the options that it took from a URI.
    build, (options,) = filesystem.__reduce__()
    return build(options | changes)


def is_location(table: object) -> TypeGuard[Location]:
    """Whether a table is given by its path or URI, and is not in memory."""
    return isinstance(table, str | os.PathLike)
