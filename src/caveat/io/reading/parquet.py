"""Parquet files, as pandas and others write them."""

from collections.abc import Generator

import pyarrow as pa
import pyarrow.parquet as pq

from caveat.io.reading.options import ReadOptions, block_rows, check_size
from caveat.io.reading.source import PARQUET, SourceFile, decoding


def read_parquet(source: SourceFile, options: ReadOptions, whole: bool) -> Generator[pa.Table]:
    # An open file, because Arrow would take a name such as s3://runs for an address.
    with pa.OSFile(str(source.path)) as file, decoding(PARQUET):
        reader = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
        schema, rows, done = reader.schema_arrow, reader.metadata.num_rows, 0
        check_size(rows if whole else 0, len(schema))
        indexes = _evenly_spaced_indexes(schema, rows)
        for batch in reader.iter_batches(block_rows(len(schema))):
            batch.validate(full=True)
            table = pa.table(batch).replace_schema_metadata().flatten()
            for name, values in indexes.items():
                table = table.append_column(name, pa.array(values[done : done + len(table)], pa.int64()))
            done += len(table)
            yield _plain(table)
        if done != rows:
            raise ValueError(f"it has {done:,} of its {rows:,} rows")


def _evenly_spaced_indexes(schema: pa.Schema, rows: int) -> dict[str, range]:
    """pandas keeps these in the metadata alone."""
    found = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    }
    return {name: values for name, values in found.items() if len(values) == rows}


def _plain(table: pa.Table) -> pa.Table:
    for position, field in enumerate(table.schema):
        if pa.types.is_decimal(field.type):
            # Arrow's direct cast is not correctly rounded.
            table = table.set_column(position, field.name, table[position].cast("string").cast("float64"))
    return table.drop_columns([name for name in table.column_names if name.startswith("__index_level_")])
