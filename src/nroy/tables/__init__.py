"""Reads and writes users' tables: delimited text, Excel workbooks, Parquet and DataFrames."""

from nroy.tables.reading import FileContent, TableSource, read_file, read_table
from nroy.tables.table import Table
from nroy.tables.writing import as_csv, write_table

__all__ = [
    "FileContent",
    "Table",
    "TableSource",
    "as_csv",
    "read_file",
    "read_table",
    "write_table",
]
