import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from prep.corpus import DuplicateIds
from prep.errors import UsageError

CV_HEADER = "client_id\tpath\tsentence\tup_votes\tage\n"


def texts(corpus):
    return [clip.text for clip in corpus.clips]


def test_r23_an_unclosed_quote_swallows_no_row(make, read, audio_of):
    sentences = ['"He said', "None", 'it ends"', '"Quoted."', "", "x" * 200_000, '"A ""b"" c"']
    lines = [f"c{n}\t{n}.mp3\t{sentence}\t007\t\n" for n, sentence in enumerate(sentences)]
    root = make(*(f"clips/{n}.mp3" for n in range(7)), {"train.tsv": CV_HEADER + "".join(lines) + "c\t9.mp3\tshort\n"})
    corpus = read(root / "train.tsv")
    assert texts(corpus) == [*sentences[:-1], 'A "b" c']
    assert audio_of(corpus) == [f"clips/{n}.mp3" for n in range(7)]
    clip = corpus.clips[1]
    assert (clip.id, clip.speaker, clip.split, clip.extra) == ("1", "c1", "train", {"up_votes": "007", "age": ""})
    assert [line.detail for line in corpus.rejected] == ["train.tsv line 9: it has 3 columns and the listing has 5"]


def test_r23_in_a_csv(make, read):
    listing = 'path,text\na.wav,"open\nb.wav,fine\nc.wav,closes"\nd.wav,"two\n\nlines, one cell"\ne.wav,x,y\n'
    corpus = read(make({"l.csv": listing}) / "l.csv")
    assert texts(corpus) == ["fine", 'closes"', "two\n\nlines, one cell"]
    assert [line.detail.partition(":")[0] for line in corpus.rejected] == ["l.csv line 2", "l.csv line 8"]


def test_a_tsv_whose_writer_quoted_tabs_and_line_breaks(make, read):
    listing = 'path\ttext\na.wav\t"one\ntwo"\nb.wav\t"x\ty"\nc.wav\t"open\nd.wav\tshut"\n'
    assert texts(read(make("a.wav", {"l.tsv": listing}) / "l.tsv")) == ["one\ntwo", "x\ty", '"open', 'shut"']


@pytest.mark.parametrize("line", ['"a"|"x, y"|"x, y"', "a|x, y|x, y|", "a|x, y", "wavs/a.wav|x, y"])
def test_ljspeech_look_alikes(make, read, line):
    assert texts(read(make("wavs/a.wav", {"metadata.csv": line}))) == ["x, y"]


def test_common_voice_root_never_merges_validated(make, read, caplog):
    def table(*numbers):
        return CV_HEADER + "".join(f"c\t{n}.mp3\ts\t1\t\n" for n in numbers)

    tables = {"train.tsv": table(1), "dev.tsv": table(2), "test.tsv": table(3), "validated.tsv": table(1, 2, 3, 4)}
    root = make(*(f"clips/{n}.mp3" for n in range(1, 5)), tables, "reported.tsv")
    corpus = read(root)
    assert [(clip.id, clip.split) for clip in corpus.clips] == [("2", "dev"), ("3", "test"), ("1", "train")]
    assert corpus.unlisted_files == 1 and "validated.tsv" in caplog.text
    assert len(read(root / "validated.tsv").clips) == 4
    with pytest.raises(UsageError, match="overlap"):
        read(root / "train.tsv", root / "validated.tsv")


def test_ljspeech_folder_counts_the_audio_that_it_does_not_name(make, read, caplog):
    root = make("wavs/a.wav", "wavs/b.wav", "wavs/c.wav", {"metadata.csv": 'a|"In 1813|"In eighteen\nb|file|file\n'})
    for corpus in read(root), read(root / "metadata.csv"):
        assert [(clip.id, clip.source.name, clip.text, clip.extra["normalized_text"]) for clip in corpus.clips] == [
            ("a", "wavs/a.wav", '"In 1813', '"In eighteen'),
            ("b", "wavs/b.wav", "file", "file"),
        ]
    assert read(root).unlisted_files == 1 and "wavs/c.wav" in caplog.text
    assert len(read(root, input_format="folder").clips) == 3


def test_three_columns_without_a_header_are_not_guessed(make, read):
    listing = make("a.wav", {"l.txt": "a.wav|007|hello there\n"}) / "l.txt"
    with pytest.raises(UsageError, match="--column text=3 --column speaker=2"):
        read(listing)
    (clip,) = read(listing, columns={"text": "3", "speaker": "2"}).clips
    assert (clip.text, clip.speaker, clip.extra) == ("hello there", "007", None)
    assert texts(read(listing, input_format="ljspeech")) == ["007"]


def test_audiofolder_with_a_listing_for_some_splits(make, read, audio_of):
    listing = "file_name,transcription,id\n1.wav,a,007\n"
    corpus = read(
        make("train/1.wav", "test/1.wav", "dev/1.wav", {f"{s}/metadata.csv": listing for s in ("train", "test")})
    )
    assert [(clip.id, clip.split, clip.text) for clip in corpus.clips] == [
        ("test/007", "test", "a"),
        ("train/007", "train", "a"),
        ("dev/1", "dev", None),
    ]
    assert audio_of(corpus) == [clip.source.name for clip in corpus.clips] == ["test/1.wav", "train/1.wav", "dev/1.wav"]


@pytest.mark.parametrize("other", ["id,age\ns1,30\n", "just words\n", ""])
def test_a_metadata_file_that_names_no_audio_leaves_a_plain_folder(make, read, other):
    corpus = read(make("a.wav", {"metadata.csv": other}))
    assert ([clip.id for clip in corpus.clips], corpus.skipped_files) == (["a"], 1)


SHEETS = {
    "clean": b'path,text,start,end\na.wav,"\xc3\xa9, ""x""; y",1.5,62.25\n',
    "bom and crlf": '\ufeffFile Name,Transcript,Start (s),End (s)\r\na.wav,"é, ""x""; y",1.5,62.25\r\n'.encode(),
    "german": 'sep=;\nPath;Text;Start;End\na.wav;"é, ""x""; y";1,5;62,25\n'.encode(),
    "title": 'Audio;;;;\nby;Jo;;;\n;;;;\npath;text;start;end;\n;;;;\na.wav;"é, ""x""; y";1,5;62,25;\n;;;;\n'.encode(),
    "unicode text": 'path\ttext\tstart\tend\r\na.wav\t"é, ""x""; y"\t1,5\t62,25\r\n'.encode("utf-16"),
    "old mac": 'path,text,start,end\r.\\a.wav,"é, ""x""; y",0:01.5,00:01:02.25'.encode(),
    "typed": 'path, text, start_ms, end_ms\na.wav, "é, ""x""; y", 1500, 62250\n'.encode(),
    "gzip": gzip.compress('path,text,offset,duration\na.wav,"é, ""x""; y",1.5,60.75\n'.encode()),
}


@pytest.mark.parametrize("name", SHEETS)
def test_sheets_as_people_save_them(make, read, name):
    corpus = read(make("a.wav", {"sheet.csv": SHEETS[name]}) / "sheet.csv")
    assert [(c.id, c.source.size, c.text, c.start_s, c.end_s, c.extra) for c in corpus.clips] == [
        ("a_00001500-00062250", 5, 'é, "x"; y', 1.5, 62.25, None)
    ]
    assert not corpus.rejected


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,;|\t"\n\u2028é', max_size=8), min_size=1, max_size=5), st.sampled_from(",;"))
def test_whatever_a_csv_writer_wrote_is_read_back(make, read, cells, separator):
    text = io.StringIO()
    rows = [["path", "text", "note"], *([f"{n}.wav", cell, cell] for n, cell in enumerate(cells))]
    csv.writer(text, delimiter=separator).writerows(rows)
    corpus = read(make("0.wav", {"l.csv": text.getvalue()}) / "l.csv")
    assert texts(corpus) == [clip.extra["note"] for clip in corpus.clips] == cells


def test_columns_in_another_language(make, read, caplog):
    listing = make("a.wav", {"l.csv": "Datei;Satz;;channel\na.wav;Hallo;1;BBC\n"}) / "l.csv"
    assert read(listing).clips[0].extra == {"Satz": "Hallo", "column_3": "1", "channel": "BBC"}
    assert "--column text=" in caplog.text
    assert texts(read(listing, columns={"text": "satz"})) == ["Hallo"]
    with pytest.raises(UsageError, match="no such column, only Datei, Satz"):
        read(listing, columns={"text": "Text"})


def test_bad_lines_name_their_file_and_line(make, read):
    lines = b"path,start,end,channel\na.wav,0,1,1\n,0,1,\na.wav,x,1,\na.wav,2,1,\n"
    lines += b"\xe9.wav,0,1,\na.wav,0,nan,\na.wav,0,1,L\n"
    corpus = read(make("a.wav", {"l.csv": lines}) / "l.csv")
    assert [(clip.id, clip.channel) for clip in corpus.clips] == [("a_00000000-00001000_ch1", 1)]
    assert sorted((line.detail.partition(":")[0], line.reason) for line in corpus.rejected) == [
        (f"l.csv line {n}", "bad_segment" if n == 5 else "bad_line") for n in range(3, 9)
    ]


def test_duplicate_ids_in_a_listing(make, read):
    listing = make("a.wav", "b.wav", {"l.csv": "id,path\n1,a.wav\n1,b.wav\n"}) / "l.csv"
    with pytest.raises(DuplicateIds, match="--column id="):
        read(listing)
    assert [(clip.id, clip.extra) for clip in read(listing, columns={"id": ""}).clips] == [
        ("a", {"id": "1"}),
        ("b", {"id": "1"}),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("sheet.xlsx", b"PK\3\4", "CSV UTF-8"),
        ("all.zip", b"PK\3\4", "unpack"),
        ("notes.csv", b"a,b\n1,2\n", "no listing that names audio"),
        ("l.csv", b"clean,noisy\na.wav,b.wav\n", "--column audio=clean"),
        ("bomb.csv.gz", b"path\n" + b" " * 1000 * 40_000, "expands|characters"),
        ("blank.csv.gz", b"path,text\n" + b"\n" * (30 << 20), "expands"),
        ("long.csv", b"path,text\n" + b"x" * (17 << 20), "line 2 has over"),
        ("noise.csv", b"path,text\n" + b"x\n" * 20_000, "nearly every line is bad"),
        ("cut.csv", gzip.compress(b"path,text\na.wav,b\n")[:-9], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_read_say_why(make, read, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(make({name: content}) / name)


def test_real_tables(shared_data, read):
    ljspeech = read(shared_data / "speech/ljspeech")
    assert (len(ljspeech.clips), ljspeech.unlisted_files, ljspeech.clips[1].id) == (8, 12, "LJ001-0002")
    tacotron = read(shared_data / "speech/ljspeech/filelist.txt", audio_root=str(shared_data / "speech/ljspeech/wavs"))
    coqui = read(shared_data / "listings/coqui/metadata_mp3.csv")
    assert len(tacotron.clips) == 20 and all(clip.source.size > 0 for clip in tacotron.clips + coqui.clips)
    assert texts(ljspeech)[1] == texts(tacotron)[1] == texts(coqui)[1] == "in being comparatively modern."
    assert len(read(shared_data / "listings/without-audio/common_voice.tsv").clips) == 5
