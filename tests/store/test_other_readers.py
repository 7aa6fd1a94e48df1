"""Other programs open the output as it is, and the card's way of restoring the padding works with each."""

import re

import builds
import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest
import stores

import prep
from prep.store.card import card

OPTIONS = [*stores.STORAGES, *({"spec": "whisper-80-30s", "format": name} for name in ("parquet", "arrow"))]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("hf")))
        module = pytest.importorskip("datasets")
        # In case another test imported it first. Without these it reports each load to its makers.
        patch.setattr(module.config, "HF_HUB_OFFLINE", True)
        patch.setattr(module.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
        patch.setattr(module.config, "HF_DATASETS_CACHE", tmp_path_factory.mktemp("hf-cache"))
        yield module


@pytest.fixture(scope="module", params=OPTIONS, ids=stores.name_of)
def out(request, tmp_path_factory):
    layout, out = stores.layout(**request.param), tmp_path_factory.mktemp("out")
    records = [*stores.records(layout, 5, "train-clean-100"), *stores.records(layout, 1, "test", first=30)]
    stores.write(out, layout, records, clips_a_shard=3)
    (out / "README.md").write_text(card(prep.Dataset(out).manifest))
    return out


def is_parquet(out):
    return any(out.glob("data/*.parquet"))


def with_datasets(out, request):
    splits = request.getfixturevalue("datasets").load_dataset(str(out))
    assert {name: len(split) for name, split in splits.items()} == {"train_clean_100": 5, "test": 1}
    return [row for split in splits.values() for row in split]


def with_duckdb(out, request):
    duckdb = pytest.importorskip("duckdb")
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        if is_parquet(out):
            table = connection.sql(f"from '{out}/data/*.parquet'")
        else:
            shards = pyarrow.dataset.dataset(out / "data", format="arrow")
            if shards.schema.field(1).type.value_type.value_type == pa.float16():  # DuckDB takes it from Parquet only
                wide = shards.schema.set(1, pa.field("features", pa.list_(pa.list_(pa.float32(), 80))))
                shards = shards.to_table().cast(wide)
            table = connection.from_arrow(shards)
        return [dict(zip(table.columns, row, strict=True)) for row in table.fetchall()]


def with_polars(out, request):
    polars = pytest.importorskip("polars")
    return (polars.read_parquet(out / "data") if is_parquet(out) else polars.read_ipc(out / "data/*.arrow")).to_dicts()


def with_pandas(out, request):
    pandas = pytest.importorskip("pandas")
    if is_parquet(out):
        return pandas.read_parquet(out / "data").to_dict("records")
    return pandas.concat(map(pandas.read_feather, out.glob("data/*.arrow"))).to_dict("records")


def with_dask(out, request):
    pandas, frames = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    if is_parquet(out):
        return frames.read_parquet(out / "data").compute().to_dict("records")
    with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):  # it would print the arrays
        return frames.from_map(pandas.read_feather, list(out.glob("data/*.arrow"))).compute().to_dict("records")


@pytest.mark.parametrize("read", [with_datasets, with_duckdb, with_polars, with_pandas, with_dask])
def test_every_reader_sees_the_same_clips(out, read, request):
    data, rows = prep.Dataset(out), read(out, request)
    snippet = re.search(r"```python\n(.*?)```", (out / "README.md").read_text(), re.DOTALL)
    assert sorted(row["id"] for row in rows) == sorted(data.column("id"))
    for row in rows:
        clip, scope = data[row["id"]], {"row": row}
        if data.manifest.layout.is_compact:
            assert "features" not in row
            exec(snippet[1], scope)
        features = scope["features"] if snippet else np.array(list(row["features"]))
        assert np.array_equal(features, clip.features)
        assert np.array_equal(row.get("waveform"), clip.waveform)
        if clip.text:
            assert (row["text"], row["speaker"], row["accent"], row["age"]) == (
                clip.text,
                clip.speaker,
                "None",
                clip.age,
            )


@pytest.mark.parametrize("file_format", ["parquet", "arrow"])
def test_load_dataset_names_the_splits_of_a_build(tmp_path, datasets, listing, file_format):
    builds.build(listing, tmp_path / "splits", format=file_format)
    for streaming in False, True:
        splits = datasets.load_dataset(str(tmp_path / "splits"), streaming=streaming)
        counts = {name: len(list(split)) for name, split in splits.items()}
        assert counts == {"train_clean_100": 4, "dev_other": 2, "all_": 1}
    assert {name: len(prep.Dataset(tmp_path / "splits", split=name)) for name in counts} == counts

    corpus = builds.write_corpus(tmp_path / "corpus", 3)
    for count in 3, 4:  # after an update, its cache must not serve the old rows
        builds.build(builds.write_corpus(corpus, count), tmp_path / "plain", format=file_format)
        (name, split), *others = datasets.load_dataset(str(tmp_path / "plain")).with_format("numpy").items()
        assert (name, len(split), others) == ("train", count, [])
        assert np.array_equal(split[0]["features"], prep.Dataset(tmp_path / "plain")[str(split[0]["id"])].features)


def test_splits_that_differ_only_in_punctuation_stay_apart(tmp_path, datasets):
    layout, splits = stores.layout(), ["a-b", "a.b", "a_b", None, "clips", "测试"]
    stores.write(tmp_path, layout, [stores.record(layout, n, 2, split) for n, split in enumerate(splits)])
    (tmp_path / "README.md").write_text(card(prep.Dataset(tmp_path).manifest), "utf-8")
    found = {name: list(rows["split"]) for name, rows in datasets.load_dataset(str(tmp_path)).items()}
    names = ["a_b_", "a_b__", "a_b", "clips_", "clips", "测试"]
    assert found == {name: [split] for name, split in zip(names, splits, strict=True)}
    assert found == {name: prep.Dataset(tmp_path, split=name).column("split") for name in names}


def test_a_build_keeps_what_the_owner_added_to_the_card(out):
    manifest = prep.Dataset(out).manifest
    assert card(manifest, card(manifest) + "Licence: CC BY 4.0\n") == card(manifest) + "Licence: CC BY 4.0\n"
