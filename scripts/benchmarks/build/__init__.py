"""igb build beside dask.dataframe, DuckDB, pyarrow and json, on synthetic dumps."""
