"""Parquet listings: Hugging Face's audio column of bytes and path, or a column of paths."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from prep.corpus.columns import PLACE_ROLES, assign_roles, check_choices, column_index
from prep.corpus.listing import Listing, NotAListing
from prep.corpus.model import Corpus, Kind, Source
from prep.corpus.names import stem_of
from prep.corpus.rows import Rows
from prep.errors import UsageError

_FOOTER_READ_BYTES = 16 << 10  # reads are of whole column chunks; a larger block would only run into the audio


def read_parquet(listing: Listing, shard: Source) -> Corpus:
    listing.position_word = "row"
    with listing.folder.open(listing.path, _FOOTER_READ_BYTES) as file:
        try:
            _read_rows(listing, shard, pq.ParquetFile(file, pre_buffer=False))
        except UsageError:
            raise
        except (pa.ArrowException, ValueError) as error:
            why = " ".join(str(error).split())[:200]
            raise UsageError(f"{shard.name} is cut or is not Parquet ({why}): copy it again") from None
    return listing.finish()


def _read_rows(listing: Listing, shard: Source, file: pq.ParquetFile) -> None:
    schema, chosen = file.schema_arrow, listing.options.chosen_columns
    check_choices(schema.names, chosen, shard.name)
    audio = _audio_field(schema, chosen.get("audio"), shard.name)
    audio_name = None if audio is None else audio.name
    header = [field.name for field in schema if not _holds_bytes(field.type) and field.name != audio_name]
    is_struct = audio is not None and pa.types.is_struct(audio.type)
    bytes_column = "" if audio is None else audio.name + ".bytes" * is_struct
    columns = header.copy()
    if audio is not None:
        # Times beside embedded audio say where it was cut from. Its path may be stale, so it is only a last resort.
        chosen = dict.fromkeys(PLACE_ROLES, "") | chosen | {"audio": audio.name}
        columns += [audio.name + ".path"] if is_struct and "path" in audio.type.names else []
        header.append(audio.name)
    rows, first, stem = None, 0, stem_of(shard.name)
    for group in range(file.num_row_groups):
        table = file.read_row_group(group, columns, use_threads=False)
        count = file.metadata.row_group(group).num_rows
        values = [table[name].to_pylist() if name in table.column_names else [None] * count for name in header]
        embedded, mean_bytes = _embedded_rows(file, group, bytes_column) if bytes_column else ([False] * count, 0)
        for index, (row, has_bytes) in enumerate(zip(zip(*values, strict=True), embedded, strict=True), first):
            if rows is None:
                roles = assign_roles(header, row, chosen, shard.name)
                if "audio" not in roles:
                    raise NotAListing(f"{shard.name} has no audio column: name one with --column audio=NAME")
                rows = Rows(listing, header, roles)
            if has_bytes:
                place = shard.folder, shard.path, mean_bytes, shard.version, Kind.PARQUET_ROW, index, bytes_column
                rows.add(index, row, Source(f"{shard.name}/{index}", *place), f"{stem}/{index}")
            else:
                rows.add(index, row)
        first += count


def _audio_field(schema: pa.Schema, choice: str | None, name: str) -> pa.Field | None:
    """The column with embedded audio, if there is one."""
    fields = [schema.field(column_index(schema.names, choice))] if choice else list(schema)
    for field in fields:
        if pa.types.is_struct(field.type) and {"array", "sampling_rate"} <= set(field.type.names):
            raise UsageError(
                f"{name} holds decoded arrays in {field.name}, not audio files: "
                f'write it again after cast_column("{field.name}", datasets.Audio())'
            )
    found = [field for field in fields if _is_binary(field.type) or _is_file_struct(field.type)]
    if len(found) > 1:  # an image column has the same type
        found = [field for field in found if field.name.lower() in ("audio", "wav", "speech")] or found
    if len(found) > 1:
        both = " and ".join(field.name for field in found)
        raise UsageError(f"{name} has files in the columns {both}: choose with --column audio={found[0].name}")
    return found[0] if found else None


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)


def _is_file_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and "bytes" in kind.names


def _holds_bytes(kind: pa.DataType) -> bool:
    return _is_binary(kind) or any(_holds_bytes(kind.field(index).type) for index in range(kind.num_fields))


def _embedded_rows(file: pq.ParquetFile, group: int, column: str) -> tuple[list[bool], int]:
    """Which rows of a group hold bytes, and their mean size. The footer tells, unless the group is mixed."""
    metadata = file.metadata.row_group(group)
    chunk: Any = next(c for c in map(metadata.column, range(metadata.num_columns)) if c.path_in_schema == column)
    nulls = chunk.statistics.null_count if chunk.is_stats_set and chunk.statistics.has_null_count else None
    if nulls in (0, metadata.num_rows):
        embedded = [not nulls] * metadata.num_rows
    else:
        embedded = []
        for batch in file.iter_batches(64, [group], [column], use_threads=False):
            values = batch.column(0)
            embedded += (values.flatten()[0] if pa.types.is_struct(values.type) else values).is_valid().to_pylist()
    return embedded, max(1, chunk.total_uncompressed_size // max(1, sum(embedded)))
