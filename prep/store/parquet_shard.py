"""Read the columns and the arrays of a Parquet shard."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prep.locations import is_url
from prep.store.access import open_input, read_range
from prep.store.lists import Ragged
from prep.store.pages import Pages
from prep.store.rows import FEATURES_POSITION


class ParquetShard:
    """Page checksums guard whatever pyarrow decodes."""

    def __init__(self, path: Path) -> None:
        self._path, self._fetch = path, partial(read_range, path)
        footer, self.size = _footer(self)
        self.schema = pq.ParquetSchema(footer).to_arrow_schema()  # `footer.schema` would keep it alive in a cycle
        groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
        self.group_lengths = [group.num_rows for group in groups]
        chunks = (group.column(FEATURES_POSITION) for group in groups)
        self._chunks = [(chunk.data_page_offset, chunk.total_compressed_size, chunk.compression) for chunk in chunks]
        self._pages: dict[int, Pages | None] = {}
        frame = getattr(self.schema.field(FEATURES_POSITION).type, "value_type", None)
        if not isinstance(frame, pa.FixedSizeListType) or min(self.group_lengths) < 1:
            raise ValueError("its footer does not describe rows of frames")
        self._dims, self._dtype = frame.list_size, np.dtype(f"f{frame.value_type.byte_width}")

    def columns(self, names: list[str], group: int | None = None) -> pa.Table:
        footer, _ = _footer(self)
        with open_input(self._path) as source:
            file = pq.ParquetFile(source, metadata=footer, page_checksum_verification=True, pre_buffer=False)
            groups = range(len(self.group_lengths)) if group is None else [group]
            # By position: pyarrow takes the dots in a name for a path into a nested column.
            positions = [self.schema.names.index(name) for name in names]
            return file.reader.read_row_groups(groups, column_indices=positions, use_threads=False)

    def features(self, group: int, row: int, first_frame: int, frames: int) -> np.ndarray:
        """The features of a row, which start at `first_frame` of its row group."""
        if group not in self._pages:
            self._pages[group] = self._find_pages(*self._chunks[group])
        pages = self._pages[group]
        span = (first_frame * self._dims, frames * self._dims, self._dtype.itemsize)
        values = pages.read(self._fetch, *span) if pages else None
        if values is None:
            return self.array(self.schema.names[FEATURES_POSITION], group, row)
        return values.view(self._dtype).reshape(frames, self._dims)

    def array(self, name: str, group: int, row: int) -> np.ndarray:
        return _decoded(self, name, group).row(row).copy()  # a view would keep the whole group in memory

    def _find_pages(self, start: int, size: int, compression: str) -> Pages | None:
        if not is_url(self._path):
            return Pages.find(self._fetch, start, start + size, compression)
        chunk = self._fetch(start, start + size)  # one long request costs less than one for each page
        return Pages.find(lambda low, high: chunk[low - start : high - start], start, start + size, compression)


# These take megabytes, so the few in use are kept for the process and not one for each shard.
@lru_cache(8)
def _footer(shard: ParquetShard) -> tuple[pq.FileMetaData, int]:
    """With the size of the file."""
    with open_input(shard._path) as source:
        return pq.read_metadata(source), source.size()


@lru_cache(2)
def _decoded(shard: ParquetShard, name: str, group: int) -> Ragged:
    (column,) = shard.columns([name], group)[0].chunks
    ragged, chunk = Ragged.of(column), _footer(shard)[0].row_group(group).column(shard.schema.names.index(name))
    if ragged.values.size != chunk.num_values:  # a page's checksum does not cover the count in its header
        raise ValueError(f"column {name!r} has lost values")
    return ragged
