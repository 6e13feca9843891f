"""Read a table, decide what its columns hold, and encode them for a model."""

from clearfit.tables.columns.target import Target, class_indices, read_target
from clearfit.tables.encode.blocks import Blocks
from clearfit.tables.encode.encoder import Encoder
from clearfit.tables.encode.learn import learn_encoder
from clearfit.tables.encode.steps import Feature
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.stream import read_chunks, read_like
from clearfit.tables.read.training import read_table
from clearfit.tables.table import Column, Schema, Table

__all__ = [
    "Blocks",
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
