"""Read a table, decide what its columns hold, and encode them for a model."""

from clearfit.tables.encoder import Encoder
from clearfit.tables.learn import learn_encoder
from clearfit.tables.options import ReadOptions
from clearfit.tables.read import read_table
from clearfit.tables.steps import Feature
from clearfit.tables.stream import read_chunks, read_like
from clearfit.tables.table import Column, Schema, Table
from clearfit.tables.target import Target, class_indices, read_target

__all__ = [
    "Column",
    "Encoder",
    "Feature",
    "ReadOptions",
    "Schema",
    "Table",
    "Target",
    "class_indices",
    "learn_encoder",
    "read_chunks",
    "read_like",
    "read_table",
    "read_target",
]
