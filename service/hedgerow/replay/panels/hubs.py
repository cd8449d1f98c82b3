"""A hub's ``model-output`` folder as one long table. It has a folder for each model, with a file for each round."""

from pathlib import Path

import pyarrow as pa

from hedgerow.errors import InputError
from hedgerow.tables import open_table
from hedgerow.tables.layout import plain_name

SUFFIXES = {".csv", ".tsv", ".parquet"}
EXPERT = "model_id"


def join_model_output(folder: Path, target: Path) -> None:
    """Write the rows of all the files to a Parquet file, as text, each with the name of its model's folder.

    Models order their columns as they like, and may leave out some that they do not use.
    """
    import pyarrow.parquet

    folder = folder / "model-output" if (folder / "model-output").is_dir() else folder
    paths = [path for path in sorted(folder.glob("[!.]*/[!.]*")) if SUFFIXES & {it.lower() for it in path.suffixes}]
    if not paths:
        raise InputError(f"{folder} is a folder, but not a hub's model output: it has no files such as MODEL/ROUND.csv")
    tables = [open_table(path, "value") for path in paths]
    names = list(dict.fromkeys([EXPERT, *(plain_name(name) for table in tables for name in table.names if name)]))
    schema = pa.schema([(name, pa.string()) for name in names])
    with pyarrow.parquet.ParquetWriter(target, schema) as writer:
        for table in tables:
            if table.find("value") is None:
                raise InputError(f"{table.path} has no column `value`, which a hub's model output needs")
            places = [table.find(name) for name in names[1:]]
            for chunk in filter(len, table.chunks()):
                columns = [pa.nulls(len(chunk), pa.string()) if at is None else chunk.strings(at) for at in places]
                model = pa.repeat(table.path.parent.name, len(chunk))
                writer.write_batch(pa.RecordBatch.from_arrays([model, *columns], schema=schema))
