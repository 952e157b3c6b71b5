"""A file, or a folder of files, as one stream of Arrow tables with one schema."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from ml4ray.config.schema import Data
from ml4ray.data.locations import suffix_of
from ml4ray.data.spellings import folded_name
from ml4ray.data.textfiles import JSON_SUFFIXES, UNTYPED, read_text
from ml4ray.errors import InputError, listed
from ml4ray.host.scratch import Scratch

THREADS = 8  # that read the parts of a folder
_FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "Parquet"),
    **dict.fromkeys((".feather", ".arrow"), "Feather"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".arff"), "CSV"),
    **dict.fromkeys(JSON_SUFFIXES, "JSON"),
}
STORED = ("Parquet", "Feather")  # the formats that state their columns and their length
_NO_PART = re.compile(r"(?i)(?:^|/)(?:[_.]|readme[^/]*$)")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Part:
    """Rows that can be read once. `read` takes the columns' positions and a batch's rows."""

    schema: pa.Schema
    read: Callable[[list[int], int], Iterable[pa.Table]]
    rows: int | None = None  # where that is known before reading
    keys: dict[str, str | None] = field(default_factory=dict)  # from folders called name=value
    group_rows: Sequence[int] = ()  # of a Parquet file's row groups

    @classmethod
    def of(cls, table: pa.Table) -> Part:
        return cls(table.schema, lambda columns, _: [table.select(columns)], len(table))


@contextmanager
def open_path(
    filesystem: fs.FileSystem, path: str, options: Data, expected: Collection[str], cells: int
) -> Iterator[Part]:
    """Open a file, or a folder whose parts may differ in their columns and types."""
    text = partial(read_text, filesystem, options=options, expected=expected, cells=cells)
    with ExitStack() as stack:
        if filesystem.get_file_info(path).type != fs.FileType.Directory:
            if (form := format_of(path)) in STORED:
                yield stored_part(filesystem, path, form)
            else:
                batches = stack.enter_context(text(path))
                tables = (pa.Table.from_batches([batch]) for batch in batches)
                yield Part(batches.schema, lambda columns, _: (t.select(columns) for t in tables))
            return
        form, files = listed_parts(filesystem, path)
        if form in STORED:
            with ThreadPoolExecutor(THREADS) as pool:
                parts = list(pool.map(partial(stored_part, filesystem, form=form), files))
        else:
            # Every part's columns must be known before the first row is handed on.
            folder, parts = stack.enter_context(Scratch()), []
            for number, file in enumerate(files):
                with text(file) as batches:
                    parts.append(_spilled(batches, folder / str(number)))
        keys = (partition_keys(file.removeprefix(path)) for file in files)
        yield _joined([replace(part, keys=own) for part, own in zip(parts, keys, strict=True)])


def format_of(path: str) -> str:
    return _FORMATS.get(suffix_of(path), "CSV")


def listed_parts(filesystem: fs.FileSystem, path: str) -> tuple[str, list[str]]:
    """Return the format of a folder's parts, and their paths in order."""
    found = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
    files = sorted(
        info.path
        for info in found
        if info.is_file and info.size and not _NO_PART.search(info.path.removeprefix(path))
    )
    usual = "Feather" if _FORMATS.get(suffix_of(path)) == "Feather" else "Parquet"
    examples = {_FORMATS.get(suffix_of(file), usual): PurePosixPath(file).name for file in files}
    if not examples:
        raise InputError(f"The folder {path} holds no Parquet, CSV or JSON files.")
    if len(examples) > 1:
        raise InputError(
            f"The folder {path} holds files of different formats: {listed(examples.values())}. "
            "Name one file, or a folder that has only the parts of one table."
        )
    return next(iter(examples)), files


def stored_part(
    filesystem: fs.FileSystem, path: str, form: str, groups: range | None = None
) -> Part:
    """Open a Feather file, or a Parquet file or some of its row `groups`."""
    if form == "Feather":
        dataset = ds.dataset(path, filesystem=filesystem, format="ipc")

        def read_feather(columns: list[int], _: int) -> Iterator[pa.Table]:
            with filesystem.open_input_file(path) as source:
                file = pa.ipc.open_file(source)
                for number in range(file.num_record_batches):
                    yield pa.Table.from_batches([file.get_batch(number).select(columns)])

        return Part(dataset.schema, read_feather, dataset.count_rows())

    with pq.ParquetFile(path, filesystem=filesystem) as file:
        schema, metadata = file.schema_arrow, file.metadata
    groups = range(metadata.num_row_groups) if groups is None else groups

    def read(columns: list[int], rows: int) -> Iterator[pa.Table]:
        names = [schema.field(position).name for position in columns]
        with pq.ParquetFile(
            path, filesystem=filesystem, metadata=metadata, pre_buffer=True
        ) as file:
            for group in groups:  # one at a time, to bound the memory
                for batch in file.iter_batches(rows, row_groups=[group], columns=names):
                    yield pa.Table.from_batches([batch.select(names)])

    sizes = [metadata.row_group(group).num_rows for group in groups]
    return Part(schema, read, sum(sizes), group_rows=sizes)


def _spilled(batches: pa.RecordBatchReader, file: Path) -> Part:
    with pa.ipc.new_stream(str(file), batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)

    def read(columns: list[int], _: int) -> Iterator[pa.Table]:
        with pa.OSFile(str(file)) as source:
            for batch in pa.ipc.open_stream(source):
                yield pa.Table.from_batches([batch.select(columns)])

    return Part(batches.schema, read)


def partition_keys(path: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in PurePosixPath(path).parent.parts if "=" in folder)
    return {unquote(k): None if value == _HIVE_NULL else unquote(value) for k, _, value in pairs}


@dataclass(frozen=True)
class JoinedSchema:
    """The columns of several parts, matched by name in any case. One that a part lacks is empty."""

    schema: pa.Schema
    twins: frozenset[str]  # folded names that one part has twice, which must match exactly

    @classmethod
    def of(cls, parts: Sequence[Part]) -> JoinedSchema:
        schemas = [parts[0].schema]
        schemas += [part.schema for part in parts if not part.schema.equals(schemas[0])]
        twins = frozenset(
            name
            for schema in schemas
            for name, count in Counter(map(folded_name, schema.names)).items()
            if count > 1
        )
        identity = cls(schemas[0], twins).identity
        versions: dict[str, list[pa.Field]] = {}
        for schema in schemas:
            check_names(schema.names)
            for column in schema:
                versions.setdefault(identity(column.name), []).append(column)
        fields = {name: _common(columns) for name, columns in versions.items()}
        for key in dict.fromkeys(key for part in parts for key in part.keys):
            values = {part.keys.get(key) or "0" for part in parts}
            whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values)
            column = pa.field(key, pa.int64()) if whole else pa.field(key, pa.string())
            fields.setdefault(identity(key), column)
        metadata = schemas[0].metadata if len(schemas) == 1 else None
        return cls(pa.schema(fields.values(), metadata), twins)

    def identity(self, name: str) -> str:
        return name if folded_name(name) in self.twins else folded_name(name)

    def conformed(self, part: Part, columns: Iterable[int], rows: int) -> Iterator[pa.Table]:
        """Yield a part's rows with the joined columns at these positions, and their types."""
        schema = pa.schema(self.schema.field(position) for position in columns)
        names = list(map(self.identity, schema.names))
        own = {self.identity(name): position for position, name in enumerate(part.schema.names)}
        keys = {self.identity(key): value for key, value in part.keys.items()}
        present = [name for name in names if name in own]
        for table in part.read([own[name] for name in present] or [0], rows):
            read = dict(zip(present, table.columns, strict=False))
            arrays = [read[n] if n in read else pa.repeat(keys.get(n), len(table)) for n in names]
            yield pa.Table.from_arrays(arrays, schema=schema)


def _joined(parts: list[Part]) -> Part:
    joined = JoinedSchema.of(parts)
    counts = [part.rows for part in parts if part.rows is not None]
    total = sum(counts) if counts else None

    def read(columns: list[int], rows: int) -> Iterator[pa.Table]:
        streams = [joined.conformed(part, columns, rows) for part in parts]
        if total is None or rows < total:
            return chain.from_iterable(streams)
        with ThreadPoolExecutor(THREADS) as pool:
            return chain.from_iterable(list(pool.map(list, streams)))

    return Part(joined.schema, read, total)


def _common(versions: list[pa.Field]) -> pa.Field:
    """Return the field that holds every version's values, as text if nothing else does."""
    first = versions[0].with_nullable(True)
    types = {version.type for version in versions} - {pa.null()}
    if len(types) < 2:
        return first.with_type(types.pop()) if types else first
    plain = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types)
    for choice in (types, plain):
        with suppress(pa.ArrowException):
            schemas = [pa.schema([("", kind)]) for kind in choice]
            return first.with_type(pa.unify_schemas(schemas, promote_options="permissive")[0].type)
    return pa.field(first.name, pa.large_string(), metadata=UNTYPED)


def check_names(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"More than one column is called {listed(repeated)}. Rename them.")
