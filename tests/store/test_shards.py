"""One shard: what is written comes back, and damage never does."""

import hashlib
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stores
from hypothesis import given, settings
from hypothesis import strategies as st

import prep
from prep.errors import UsageError
from prep.store import parquet_shard, writer
from prep.store.quantize import quantize
from prep.store.reader import DamagedShardError, ShardReader
from prep.store.rows import Storage

each_storage = pytest.mark.parametrize("storage", stores.STORAGES, ids=stores.name_of)


def write(folder, layout, records):
    file = io.BytesIO()
    shard = writer.ShardWriter(file, layout)
    for record in records:
        shard.add(record)
    stats, sha256 = shard.close()
    assert (sha256, shard.size) == (hashlib.sha256(file.getvalue()).hexdigest(), len(file.getvalue()))
    assert (stats.clips, stats.frames) == (len(records), sum(len(record.features) for record in records))
    path = folder / f"shard.{layout.storage.format}"
    path.unlink(missing_ok=True)  # an earlier one may still be mapped
    path.write_bytes(file.getvalue())
    return path


def same(found, written):
    arrays = zip(found[1:], written[1:], strict=True)
    return found.row == written.row and all(
        a is b is None or (a.dtype == b.dtype and np.array_equal(a, b)) for a, b in arrays
    )


@each_storage
@pytest.mark.parametrize("spec", ["kaldi-fbank-80", "whisper-128-30s"])
def test_rows_come_back_in_any_order(tmp_path, monkeypatch, storage, spec):
    monkeypatch.setattr(writer, "ROW_GROUP_BYTES", 700_000)
    layout = stores.layout(spec, **storage)
    lengths = [1, 900, 2, 819, 820, 3000, 1, 1, 100, 100, 400, 400, 400, 1700, 7]  # within, at and past a page
    records = [stores.record(layout, number, frames) for number, frames in enumerate(lengths)]
    reader = ShardReader(write(tmp_path, layout, records))
    assert reader.rows() == [record.row for record in records]
    assert all(same(*pair) for pair in zip(reader, records, strict=True))
    assert all(same(reader.record(i), records[i]) for i in np.random.default_rng(0).permutation(len(records)))


@settings(max_examples=25)
@given(st.lists(st.integers(1, 1200), min_size=1, max_size=12), st.sampled_from(stores.SHAPES[:4]))
def test_the_page_shortcut_gives_what_pyarrow_decodes(tmp_path_factory, lengths, storage):
    layout = stores.layout(**storage)
    records = [stores.record(layout, number, frames) for number, frames in enumerate(lengths)]
    path = write(tmp_path_factory.getbasetemp(), layout, records)
    reader, fallbacks = ShardReader(path), parquet_shard._decoded.cache_info()
    for index, cell in enumerate(pq.read_table(path, columns=["features"])[0]):
        assert np.array_equal(reader.features(index).reshape(-1), cell.values.flatten().to_numpy())
    assert parquet_shard._decoded.cache_info() == fallbacks, "the writer's pages are not those that pages.py knows"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data_page_version": "1.0", "use_dictionary": True},
        {"data_page_version": "1.0", "use_dictionary": False, "write_statistics": True},
        {"data_page_version": "2.0", "use_dictionary": False, "write_statistics": False},
    ],
)
def test_pages_of_another_kind_are_left_to_pyarrow(tmp_path, options):
    layout = stores.layout()
    records = stores.records(layout, 9)
    path = write(tmp_path, layout, records)
    pq.write_table(pq.read_table(path), path, row_group_size=4, write_page_checksum=True, **options)
    assert all(same(*pair) for pair in zip(ShardReader(path), records, strict=True))


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_groups_are_sized_in_bytes(tmp_path, file_format):
    """R15: groups of a fixed number of rows overflow Arrow's 32-bit offsets once the rows are long."""
    layout, frames_a_group = stores.layout(format=file_format), writer.ROW_GROUP_BYTES // 320
    lengths = [10] * 50 + [frames_a_group // 2] * 3 + [frames_a_group + 1, 10]
    records = [stores.record(layout, n, frames, features=np.zeros((frames, 80))) for n, frames in enumerate(lengths)]
    groups = ShardReader(write(tmp_path, layout, records)).columns(["id"])
    if file_format == "parquet":
        footer = pq.read_metadata(tmp_path / "shard.parquet")
        assert [footer.row_group(n).num_rows for n in range(footer.num_row_groups)] == [51, 2, 1, 1]
    else:
        assert list(map(len, groups[0].chunks)) == [51, 2, 1, 1]


def test_arrow_arrays_are_views_of_the_mapped_file(tmp_path):
    layout = stores.layout(format="arrow", keep_audio=True)
    path = write(tmp_path, layout, stores.records(layout, 3))
    record = ShardReader(path).record(1)  # the arrays outlive their reader
    for array in record.features, record.waveform:
        assert not array.flags.writeable
        with path.open("r+b") as file:
            file.seek(path.read_bytes().index(array.tobytes()))
            file.write(bytes(array.nbytes))
        assert not array.any()


@pytest.mark.parametrize("storage", [stores.STORAGES[n] for n in (0, 2, 5)], ids=stores.name_of)
def test_a_flipped_bit_is_an_error_or_changes_nothing(tmp_path, storage):
    layout = stores.layout("whisper-80-30s", keep_audio=True, **storage)
    records = stores.records(layout, 3, longest=2)
    (path,) = (stores.write(tmp_path, layout, records) / "data").iterdir()
    content, random, errors = path.read_bytes(), np.random.default_rng(0), 0
    # pyarrow aborts the process at some bytes of a Parquet footer, which is loud too.
    footer_bytes = pq.read_metadata(path).serialized_size + 8 if path.suffix == ".parquet" else 0
    for position in random.choice(len(content) - footer_bytes, 300, replace=False):
        damaged = bytearray(content)
        damaged[position] ^= 1 << random.integers(8)
        path.unlink()
        path.write_bytes(damaged)
        try:
            found = [(c.row, c.features[: c.num_frames], c.waveform) for c in prep.Dataset(tmp_path)]
        except DamagedShardError as error:
            assert path.name in str(error)
            errors += 1
        else:
            assert all(same(type(written)(*clip), written) for clip, written in zip(found, records, strict=True))
    assert errors > 100


def test_a_wrong_count_in_a_page_header_does_not_shorten_a_waveform(tmp_path):
    layout = stores.layout(keep_audio=True)
    path = write(tmp_path, layout, [stores.record(layout, 0, 3)])
    content, chunk = bytearray(path.read_bytes()), pq.read_metadata(path).row_group(0)
    count = content.index(b"\x1c\x15\xc0\x07", chunk.column(chunk.num_columns - 1).data_page_offset)  # 480 samples
    content[count + 3] ^= 2
    path.write_bytes(content)
    with pytest.raises(DamagedShardError, match="lost values"):
        ShardReader(path).array("waveform", 0)


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_file_is_named(tmp_path, file_format, share):
    layout = stores.layout(format=file_format)
    path = write(tmp_path, layout, stores.records(layout, 3))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(DamagedShardError, match=f"{path.name} is damaged"):
        list(ShardReader(path))


@given(st.floats(1e-4, 4), st.integers(0, 99))
def test_rounding_stays_within_the_precision(precision, seed):
    values = np.random.default_rng(seed).normal(0, 15, (50, 8)).astype(np.float32)
    rounded = quantize(values.copy(), Storage(precision=precision))
    assert rounded.dtype == np.float32
    assert precision / 2.5 < np.abs(rounded - values.astype(np.float64)).max() <= precision
    assert not np.signbit(rounded[rounded == 0]).any()


@pytest.mark.parametrize("frames", [3, 16384, 16385, 50_001])
def test_float16_is_numpys_rounding_at_any_length(frames):
    values = np.random.default_rng(0).normal(0, 15, (frames, 3)).astype(np.float32)
    assert np.array_equal(quantize(values.copy(), Storage(dtype="float16")), values.astype(np.float16))
    values[-1, -1] = 70_000
    with pytest.raises(UsageError, match="use --dtype float32"):
        quantize(values, Storage(dtype="float16"))


def test_both_formats_have_one_schema(tmp_path):
    layouts = [stores.layout(format=name, keep_audio=True) for name in ("parquet", "arrow")]
    parquet, arrow = (write(tmp_path, layout, stores.records(layout, 4)) for layout in layouts)
    assert pq.read_table(parquet).equals(pa.ipc.open_file(arrow).read_all())
