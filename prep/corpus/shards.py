"""Tar and Parquet files, which hold their audio."""

from collections.abc import Sequence

from prep.corpus.combine import merge
from prep.corpus.listing import Listing
from prep.corpus.model import Corpus, ListingOptions, Source
from prep.corpus.names import split_of_folder, suffix_of
from prep.corpus.storage import folder_at, split_location


def read_shards(shards: Sequence[Source], options: ListingOptions, listed: bool = False) -> Corpus:
    """`listed` shards were named by a list, whose paths name splits only if they show several."""
    splits = {shard: split_of_folder(shard.name.rpartition("/")[0]) for shard in shards}
    if listed and len(set(splits.values()) - {None}) < 2:
        splits = {}

    def read(shard: Source) -> Corpus:
        folder, name = split_location(shard.location)
        listing = Listing(folder_at(folder), name, options)
        listing.split = listing.split or splits.get(shard)
        if (options.input_format or suffix_of(shard.name)[1:]) != "parquet":
            from prep.corpus.tar import read_tar

            return read_tar(listing, shard)
        from prep.corpus.parquet import read_parquet

        return read_parquet(listing, shard)

    return merge(list(folder_at(shards[0].folder).map(read, shards))) if shards else Corpus()
