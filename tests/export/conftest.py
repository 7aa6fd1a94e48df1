import labelled
import pytest


@pytest.fixture(scope="session")
def split_dataset(tmp_path_factory):
    splits = ["train-a"] * 4 + ["train-b"] * 3 + ["dev"] * 2 + ["test"] * 3
    clips = [
        {"id": f"s{n // 2}-{n:02d}", "speaker": f"s{n // 2}", "text": f"words of {n}", "split": split, "age": n}
        for n, split in enumerate(splits)
    ]
    return labelled.build(tmp_path_factory.mktemp("splits"), clips)


@pytest.fixture(scope="session")
def odd_dataset(tmp_path_factory):
    """Ids, speakers and transcripts that a line of words or a file name cannot hold as they are."""
    ids = ["a b", "a%20b", "a_b", "a\nb", "A B", "../../up", "/root", "touch x |", "x" * 300, "né\u00a0e", "a.npy:7"]
    speakers = ["a", "a-b", "a b", "a!", None]
    texts = ["one\ntwo\r\n", " tab\tand\u2028line\x00 ", "", "می\u200cروم"]
    clips = [{"id": id, "speaker": speakers[n % 5], "text": texts[n % 4]} for n, id in enumerate(ids)]
    return labelled.build(tmp_path_factory.mktemp("odd"), clips, format="arrow")


@pytest.fixture(scope="session")
def compact_dataset(tmp_path_factory):
    return labelled.build(tmp_path_factory.mktemp("compact"), [{"text": "a"}, {"text": "b"}], "whisper-80-30s")
