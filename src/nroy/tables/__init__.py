"""Reads and writes users' tables: delimited text, Excel workbooks, Parquet and DataFrames."""

from nroy.tables.reading import MAX_BYTES, TableSource, read_table
from nroy.tables.table import Table
from nroy.tables.writing import write_table

__all__ = ["MAX_BYTES", "Table", "TableSource", "read_table", "write_table"]
