import base64
import io
import re
import shutil
from html.parser import HTMLParser

import builds
import labelled
import numpy as np
import pytest
import sounds

import prep
from prep.analysis.report import charts, gallery, pictures, write_report
from prep.frontend.tables import empty_filters
from prep.spec import preset_names
from prep.store.reader import ShardReader

MARKUP = '</title></style><script>alert("x")</script><img src=x onerror=y>{{7*7}}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())
        self.images = [attributes["src"] for tag, attributes in self.elements if tag == "img"]
        numbers = " ".join(str(attributes) for tag, attributes in self.elements if tag != "img")
        assert not re.search(r"\b(nan|inf)\b", f"{self.text} {numbers}")

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def report(out, folder):
    return write_report(out, folder / "report.html"), Page(folder / "report.html")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    speech, noise = sounds.speech(1, seed=99), np.random.default_rng(0).normal(0, 3000, 16000)
    clips = [{"split": "train", "speaker": "a", "text": f"line {number}"} for number in range(8)]
    clips += [
        {"id": "original", "samples": speech, "split": "train"},
        {"id": "leaked", "samples": speech, "split": "test"},
        {"id": "twin-1", "samples": speech[:9000], "split": "train"},
        {"id": "twin-2", "samples": speech[:9000], "split": "train"},
        {"id": "noisy", "samples": (speech + noise).astype(np.int16), "split": "train"},
        {"id": "loud", "samples": np.clip(speech * 20.0, -32768, 32767).astype(np.int16), "split": "train"},
        {"id": "hush", "samples": np.pad(speech[:1600], (0, 30000)), "split": "train"},
        {"id": "phone", "samples": sounds.speech(1, 8000), "rate": 8000, "split": "train"},
        {"id": "blip", "samples": speech[:10]},
        {"id": "gone", "audio": "gone.wav"},
    ]
    return labelled.build(tmp_path_factory.mktemp("faulty"), clips, max_rejected=1)


def test_each_fault_is_found_and_shown(faulty, tmp_path):
    found = builds.reported("report", faulty, "-o", tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert (found["stored"], found["rejected_by_reason"]) == (16, {"missing": 1, "too_short": 1})
    expected = {"clipped": 1, "mostly_silent": 1, "upsampled": 1, "extra_copies": 2, "shared_across_splits": 2}
    assert {name: found["counts"][name] for name in expected} == expected
    assert found["counts"]["under_10_db"] == sum(row["snr_db"] < 10 for row in builds.rows(faulty).values()) > 0
    groups = [(sorted(group["ids"]), group["splits"]) for group in found["duplicates"]]
    assert groups == [(["leaked", "original"], ["test", "train"]), (["twin-1", "twin-2"], ["train"])]
    for label, clip in [("Lowest SNR", "noisy"), ("Most clipped", "loud"), ("Most silent", "hush")]:
        assert re.search(rf"{label} ?[\d.]+ s {clip} ", page.text)
    for words in ("16", "kaldi-fbank-80", found["spec_fingerprint"], found["dataset_id"], "povey", "gone.wav", "20 dB"):
        assert words in page.text
    assert sum(tag == "svg" for tag, _ in page.elements) == 5


def test_the_page_is_the_same_wherever_and_however_the_clips_are_stored(faulty, tmp_path):
    report(faulty, tmp_path)
    first = (tmp_path / "report.html").read_bytes()
    parquet, page = report(shutil.copytree(faulty, tmp_path / "moved/out"), tmp_path)
    assert (tmp_path / "report.html").read_bytes() == first
    builds.build(faulty.parent / "list.jsonl", tmp_path / "arrow", "kaldi-fbank-80", format="arrow", max_rejected=1)
    arrow, arrow_page = report(tmp_path / "arrow", tmp_path)
    assert (arrow.counts, arrow.duplicates, arrow_page.images) == (parquet.counts, parquet.duplicates, page.images)


def test_only_the_clips_on_show_are_read(faulty, tmp_path, monkeypatch):
    read, features = [], ShardReader.features
    monkeypatch.setattr(ShardReader, "features", lambda *arguments: read.append(1) or features(*arguments))
    _, page = report(faulty, tmp_path)
    assert len(read) == len(page.images) - 1 <= 9
    monkeypatch.setattr(gallery, "_READ_BYTES", 1000)
    _, page = report(faulty, tmp_path)
    assert len(page.images) == 1 and "Too long to be read" in page.text


def test_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    same = sounds.speech(0.5)
    clips = [
        {"id": f"{n}{MARKUP}", "samples": same, "text": f"said{MARKUP}\u202e", "split": f"{n}{MARKUP}"} for n in "ab"
    ]
    clips += [{"id": f"lost{MARKUP}", "audio": "<i>.wav"}]
    out = labelled.build(tmp_path, [clip | {"speaker": f"who{MARKUP}"} for clip in clips], max_rejected=1)
    _, page = report(out.rename(tmp_path / "<script>"), tmp_path)
    for text in (f"a{MARKUP} = b{MARKUP}", f"said{MARKUP}\\u202e", f"who{MARKUP}", f"lost{MARKUP}", "<i>.wav"):
        assert text in page.text
    assert not {"script", "i"} & {tag for tag, _ in page.elements}
    links = [value for _, attributes in page.elements for name, value in attributes.items() if name in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert not re.search(r"url\(|@import", page.text)


@pytest.fixture(scope="module")
def one_corpus(tmp_path_factory):
    clips = [{"speaker": f"s{number % 2}"} for number in range(8)] + [{"samples": np.zeros(8000, np.int16)}]
    return labelled.build(tmp_path_factory.mktemp("presets"), clips).parent / "list.jsonl"


# One of each shape: padded, compact, stacked, cepstral, normalised, with empty filters, in dB, at another rate.
SHAPES = ["ast", "whisper-128-30s", "sensevoice", "kaldi-mfcc", "nemo-80", "numpy-fbank", "librosa-mel"]


@pytest.mark.parametrize(
    "spec",
    [*SHAPES, {"n_mels": 1}, {"log": "none"}, {"deltas": 2, "energy": "first"}],
    ids=str,
)
def test_any_front_end_gets_a_whole_page(one_corpus, tmp_path, spec):
    spec = prep.Spec.load(spec) if isinstance(spec, str) else prep.Spec.load("kaldi-fbank-80").replace(**spec)
    builds.build(one_corpus, tmp_path / "out", spec)
    _, page = report(tmp_path / "out", tmp_path)
    assert sum(tag == "svg" for tag, _ in page.elements) == 5 and len(page.images) > 4


@pytest.mark.parametrize("preset", preset_names())
def test_every_filter_that_has_a_weight_is_drawn(preset):
    spec = prep.Spec.load(preset)
    assert len(charts.filterbank_chart(spec).paths) == spec.n_mels - len(empty_filters(spec))


@pytest.mark.parametrize(
    ("clip", "words"),
    [
        ({"audio": "gone.wav"}, "No clip was stored"),
        ({}, "The corpus names no speakers"),
        ({"samples": np.zeros(400, np.int16), "speaker": "a"}, "No speaker has the 3 clips"),
    ],
)
def test_a_dataset_of_one_clip_or_none(tmp_path, clip, words):
    _, page = report(labelled.build(tmp_path, [clip], max_rejected=1), tmp_path)
    assert words in page.text and "Filterbank" in page.text


def test_a_shard_of_telephone_speech_stands_out(tmp_path):
    def clip(number):
        rate = 8000 if 20 <= number < 24 else 16000
        return {"samples": sounds.speech(1, rate, number), "rate": rate, "split": f"train-{number // 4}"}

    found, page = report(labelled.build(tmp_path, map(clip, range(40))), tmp_path)
    assert {shard.name.split("-")[0] for shard in found.odd_shards} == {"train_5"}
    assert found.odd_shards[0].name in page.text and "another shape" in page.text


def test_a_report_replaces_only_a_report(faulty, tmp_path):
    (tmp_path / "index.html").write_text("<!doctype html>mine")
    result = builds.command("report", faulty, "-o", tmp_path / "index.html")
    assert result.returncode == 2 and (tmp_path / "index.html").read_text() == "<!doctype html>mine"


@pytest.mark.parametrize("pattern", ["stats/*", "data/*", "rejected.jsonl", "manifest.json"])
def test_a_damaged_dataset_gets_a_message(faulty, tmp_path, pattern):
    next(shutil.copytree(faulty, tmp_path / "out").glob(pattern)).write_text("{")
    with pytest.raises(prep.PrepError, match="damaged"):
        report(tmp_path / "out", tmp_path)
    assert not (tmp_path / "report.html").exists()


def test_histograms_count_every_clip_where_it_belongs():
    def counted(chart, style=None):
        return sum(
            int(bar.hint.rpartition(" ")[2].replace(",", "")) for bar in chart.bars if style in (None, bar.style)
        )

    snr = charts.snr_chart(np.array([-20, 9.99, 10, 19.99, 20, 95]))
    assert [counted(snr, style) for style in ("bad", "fair", "plain")] == [2, 2, 2]
    assert snr.marks == [(0.3 * charts.WIDTH, "10 dB"), (0.4 * charts.WIDTH, "20 dB")]
    duration = charts.duration_chart(np.array([*np.linspace(1, 10, 2000), 18000]))
    assert counted(duration) == 2001 and len(duration.bars) > 15 and duration.bars[-1].hint.startswith("over")


def test_a_picture_has_time_to_the_right_and_low_bands_below():
    image = pytest.importorskip("PIL.Image")
    uri = pictures.png_uri(np.array([[5, 0], [0, 0], [-1, 0]]), 0, 1, ("000000ff", "ffffffff"))
    decoded = image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).convert("RGBA").convert("L")
    assert np.asarray(decoded).tolist() == [[0, 0, 0], [255, 0, 0]]
