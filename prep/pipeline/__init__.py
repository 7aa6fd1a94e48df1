"""Joins corpus, audio, front end and store: the plan, the work of one part, and the driver. The only Dask."""
