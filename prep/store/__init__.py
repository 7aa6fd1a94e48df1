"""Shards, statistics, the manifest and `Dataset`. Reading imports no Numba, FFmpeg or Dask."""
