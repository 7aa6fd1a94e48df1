"""Batches: an exact, seeded, resumable split across ranks and loader workers."""

import json
import os
import subprocess
import sys
from itertools import chain, islice

import numpy as np
import pytest
import stores
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.store import sampler as sampling

CLIPS = 203
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork", "ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    layout = stores.layout(format="arrow")
    records = [*stores.records(layout, CLIPS, "train", longest=60), *stores.records(layout, 5, "test", first=900)]
    return stores.write(tmp_path_factory.mktemp("out"), layout, records, clips_a_shard=13)


@pytest.fixture(scope="module")
def data(out):
    return prep.Dataset(out, split="train")


def epoch_of(data, epoch=0, **options):
    sampler = prep.BatchSampler(data, **options)
    sampler.set_epoch(epoch)
    batches = list(sampler)
    assert len(batches) == len(sampler)
    return batches


limits = st.one_of(
    st.fixed_dictionaries({"batch_size": st.integers(2, 300)}),
    st.fixed_dictionaries({"max_frames": st.integers(120, 20_000)}, optional={"batch_size": st.integers(2, 20)}),
)


@given(limits, st.integers(1, 17), st.booleans(), st.integers(-1, 2**70), st.sampled_from([100, 900, 10**6]))
def test_the_ranks_share_an_epoch_exactly(data, limits, world_size, shuffle, seed, pool_clips):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "_POOL_CLIPS", pool_clips)
        options = limits | {"world_size": world_size, "shuffle": shuffle, "seed": seed}
        ranks = [epoch_of(data, rank=rank, **options) for rank in range(world_size)]
    assert len(set(map(len, ranks))) == 1
    batches = list(chain(*ranks))
    assert sorted(chain(*batches)) == list(range(CLIPS))
    for batch in batches:
        assert 0 < len(batch) <= limits.get("batch_size", CLIPS)
        assert len(batch) * data.lengths[batch].max() <= limits.get("max_frames", np.inf)


@pytest.mark.parametrize("limit", [{"batch_size": 8}, {"max_frames": 300}])
def test_the_order_follows_from_the_seed_and_the_epoch(data, limit):
    first = epoch_of(data, **limit)
    assert first == epoch_of(data, **limit)
    for other in epoch_of(data, 1, **limit), epoch_of(data, seed=1, **limit):
        assert len(set(map(frozenset, first)) & set(map(frozenset, other))) < len(first) / 2
    assert epoch_of(data, 0, seed=1, **limit) != epoch_of(data, 1, seed=0, **limit)
    assert epoch_of(data, 0, shuffle=False, **limit) == epoch_of(data, 5, shuffle=False, seed=3, **limit)


def test_without_shuffling_clips_keep_their_order(data):
    assert list(chain(*epoch_of(data, batch_size=8, shuffle=False))) == list(range(CLIPS))


def test_buckets_waste_little_and_come_in_no_order_of_length(data):
    lengths = [data.lengths[batch] for batch in epoch_of(data, max_frames=300)]
    padded = sum(len(batch) * batch.max() for batch in lengths)
    assert data.lengths.sum() > 0.9 * padded > 0.9 * 0.85 * 300 * len(lengths)
    assert abs(np.corrcoef(range(len(lengths)), list(map(max, lengths)))[0, 1]) < 0.5


def test_a_large_dataset_is_read_a_pool_of_shards_at_a_time(data, monkeypatch):
    monkeypatch.setattr(sampling, "_POOL_CLIPS", 900)
    shards = np.array(list(chain(*epoch_of(data, batch_size=8)))) // 13
    spans = [np.flatnonzero(shards == shard)[[0, -1]] for shard in range(16)]
    assert max(sum(first <= at <= last for first, last in spans) for at in range(CLIPS)) == 4


def test_resuming_goes_on_where_the_checkpoint_was(data):
    options = {"max_frames": 300, "seed": 7, "world_size": 2}
    whole, seen, state = epoch_of(data, 3, rank=1, **options), [], None
    for batches_done in 2, 0, 3, len(whole) - 5:  # each run is a new process
        sampler = prep.BatchSampler(data, rank=1, **options)
        sampler.resume(state) if state else sampler.set_epoch(3)
        assert len(sampler) == len(whole) - len(seen)
        seen += islice(sampler, batches_done)
        state = json.loads(json.dumps(sampler.state(batches_done)))
    assert seen == whole
    sampler.resume(state)
    assert list(sampler) == []
    sampler.set_epoch(4)
    assert list(sampler) == epoch_of(data, 4, rank=1, **options)


def test_the_usual_epoch_loop_keeps_a_resumed_position(data):
    sampler = prep.BatchSampler(data, batch_size=8)
    sampler.set_epoch(2, start=20)
    sampler.set_epoch(2)
    assert list(sampler) == epoch_of(data, 2, batch_size=8)[20:]
    sampler.set_epoch(2, start=0)
    assert len(sampler) == 26


def test_a_checkpoint_of_other_batches_is_refused(out, data):
    state = prep.BatchSampler(data, batch_size=8).state(1)
    for name, other in [
        ("seed", prep.BatchSampler(data, batch_size=8, seed=1)),
        ("world_size", prep.BatchSampler(data, batch_size=8, rank=0, world_size=2)),
        ("shards", prep.BatchSampler(prep.Dataset(out, split="test"), batch_size=8)),
    ]:
        with pytest.raises(prep.UsageError, match=f"the checkpoint has {name} "):
            other.resume(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a positive max_frames"),
        ({"batch_size": 0, "max_frames": 100}, "give a positive max_frames"),
        ({"max_frames": 59}, "clip 'clip/.* has 60 frames, and max_frames is 59"),
        ({"batch_size": 4, "rank": 2, "world_size": 2}, "rank 2 of world_size 2"),
        ({"batch_size": 4, "world_size": 2}, "give both"),
        ({"batch_size": 1, "rank": 0, "world_size": 2}, "without losing or repeating"),
    ],
)
def test_impossible_batches_are_refused(data, options, message):
    with pytest.raises(prep.UsageError, match=message):
        epoch_of(data, **options)


def test_a_loader_must_be_told_its_split(out):
    with pytest.raises(prep.UsageError, match=r"splits \['test', 'train'\].*split="):
        prep.BatchSampler(prep.Dataset(out), batch_size=4)
    assert len(prep.BatchSampler(prep.Dataset(out, split=["test", "train"]), batch_size=1)) == CLIPS + 5


def assert_holds(batch, data, positions):
    clips = [data[position] for position in positions]
    assert (batch.ids, batch.texts, batch.speakers) == tuple([c[n] for c in clips] for n in ("id", "text", "speaker"))
    assert batch.features.shape == (len(clips), max(batch.lengths), 80)
    for padded, length, clip in zip(np.asarray(batch.features), batch.lengths.tolist(), clips, strict=True):
        assert np.array_equal(padded[:length], clip.features) and not padded[length:].any()


def test_a_stream_gives_padded_numpy_batches(data):
    sampler = prep.BatchSampler(data, max_frames=300)
    stream = prep.Stream(sampler)
    assert len(stream) == len(sampler)
    for batch, positions in zip(stream, sampler, strict=True):
        assert isinstance(batch.features, np.ndarray)
        assert_holds(batch, data, positions)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("workers", [0, 3])
def test_a_plain_dataloader_takes_the_dataset(torch, data, workers):
    loader = torch.utils.data.DataLoader
    batches = list(loader(data, batch_size=16, shuffle=True, num_workers=workers))
    assert sorted(chain(*(batch.ids for batch in batches))) == sorted(data.column("id"))
    assert isinstance(batches[0].features, torch.Tensor)
    assert_holds(batches[0], data, batches[0].ids)
    clips = list(loader(data, batch_size=None, num_workers=workers))
    assert [(clip.id, clip.text) for clip in clips] == list(zip(data.column("id"), data.column("text"), strict=True))


@pytest.mark.parametrize(
    ("form", "workers", "method"),
    [("map", 0, None), ("map", 3, "fork"), ("stream", 0, None), ("stream", 3, "fork"), ("stream", 2, "spawn")],
)
def test_loader_workers_follow_the_sampler(torch, data, form, workers, method):
    sampler = prep.BatchSampler(data, max_frames=400, rank=1, world_size=2)
    source = {"dataset": data, "batch_sampler": sampler}
    if form == "stream":
        source = {"dataset": prep.Stream(sampler), "batch_size": None}
    loader = torch.utils.data.DataLoader(
        **source, num_workers=workers, multiprocessing_context=method, persistent_workers=workers > 0
    )
    for epoch, start in (0, 4), (1, 0), (2, 1):
        sampler.set_epoch(epoch, start)
        expected = epoch_of(data, epoch, max_frames=400, rank=1, world_size=2)[start:]
        assert len(loader) == len(expected)
        for batch, positions in zip(loader, expected, strict=True):
            assert isinstance(batch.features, torch.Tensor)
            assert_holds(batch, data, positions)


def test_ranks_come_from_torch_distributed(torch, out, tmp_path):
    script = f"""
import sys, torch.distributed, prep
torch.distributed.init_process_group("gloo", "file://{tmp_path}/meeting", rank=int(sys.argv[1]), world_size=2)
print(list(prep.BatchSampler(prep.Dataset({str(out)!r}, split="train"), max_frames=400)))
torch.distributed.barrier()
"""
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    ranks = [subprocess.Popen([sys.executable, "-c", script, r], stdout=subprocess.PIPE, env=loopback) for r in "01"]
    first, second = (json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks)
    assert len(first) == len(second) and sorted(chain(*first, *second)) == list(range(CLIPS))
