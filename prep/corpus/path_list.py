"""A list of paths, one a line: audio files, or shards as in WeNet's data.shards.list."""

from prep.corpus.combine import merge
from prep.corpus.folder import attach_transcripts
from prep.corpus.listing import UNRESOLVED, Listing
from prep.corpus.model import MISSING_SIZE, Clip, Corpus
from prep.corpus.names import is_shard
from prep.corpus.patterns import expand_braces
from prep.corpus.shards import read_shards
from prep.errors import UsageError


def read_path_list(listing: Listing) -> Corpus:
    shards = []
    for _, line in listing.lines():
        path = line.strip()
        if path.startswith('"') and path.endswith('"'):  # as Windows copies a path
            path = path[1:-1]
        if is_shard(path.partition("?")[0]):
            shards += expand_braces(path)
        elif path and not path.startswith("#"):
            listing.add(path, Clip("", UNRESOLVED, split=listing.split))
    corpus = listing.finish()
    attach_transcripts(corpus)
    sources = list(filter(None, listing.audio.sources(shards)))
    if gone := [source.name for source in sources if source.size == MISSING_SIZE]:
        raise UsageError(f"{listing.name} names the shard {gone[0]}, which is missing: restore it or remove its line")
    in_shards = read_shards(sources, listing.options, listed=True)
    for clip in in_shards.clips:
        clip.split = clip.split or listing.split
    return merge([corpus, in_shards])
