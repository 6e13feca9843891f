"""`clearfit export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from clearfit.cli import options
from clearfit.cli.outputs import require_harmless
from clearfit.cli.terminal import say
from clearfit.errors import InputError


def command(
    model: options.ModelFile,
    onnx: Annotated[Path, Option("--onnx", help="The ONNX file to write.", metavar="FILE")],
) -> None:
    """Write a saved model as an ONNX graph, from raw columns to predictions."""
    if find_spec("onnx") is None:
        raise InputError(
            'Export needs the onnx package. In clearfit\'s folder, run: pip install ".[onnx]"'
        )
    from clearfit.formats.files import write_atomically
    from clearfit.formats.model_file import MODEL_FILE, load
    from clearfit.workflow.export import to_onnx
    from clearfit.workflow.table_model import TableModel

    source = model / MODEL_FILE if model.is_dir() else model
    loaded = load(source)
    columns = loaded.encoder.columns if isinstance(loaded, TableModel) else ()
    require_harmless("--onnx", onnx, ".onnx", [source], columns)
    exported = to_onnx(loaded)
    write_atomically({onnx: exported.SerializeToString()})
    inputs = len(exported.graph.input)
    outputs = " and ".join(output.name for output in exported.graph.output)
    say(f"Wrote {onnx}: {inputs} input{'s' if inputs > 1 else ''}, giving {outputs}.")
