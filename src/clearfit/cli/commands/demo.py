"""`clearfit demo`."""

import shlex

from clearfit.cli import options
from clearfit.cli.results import fit_and_show
from clearfit.cli.terminal import say
from clearfit.errors import InputError

_TARGET = "progression"
# The names that the source gives the six blood measurements say nothing.
_COLUMNS = [
    "age",
    "sex",
    "body_mass_index",
    "blood_pressure",
    "total_cholesterol",
    "ldl",
    "hdl",
    "cholesterol_to_hdl",
    "log_triglycerides",
    "glucose",
]


def command(out: options.Folder = None) -> None:
    """Write a real table to a CSV file and fit a model to it, offline."""
    import polars as pl
    from sklearn.datasets import load_diabetes

    from clearfit.formats.files import new_folder, write_atomically
    from clearfit.formats.model_file import MODEL_FILE

    X, y = load_diabetes(return_X_y=True, scaled=False)
    table = pl.DataFrame(X, schema=_COLUMNS).with_columns(pl.Series(_TARGET, y))
    folder = out or new_folder("clearfit-demo")
    folder.mkdir(parents=True, exist_ok=True)
    data, content = folder / "diabetes.csv", table.write_csv().encode()
    if data.exists() and data.read_bytes() != content:
        raise InputError(f"{data} already holds other data. Name another folder with --out.")
    write_atomically({data: content})
    say(
        f"Wrote {data}: {len(y)} diabetes patients, and how far the disease had gone a year "
        "later\n(Efron, Hastie, Johnstone and Tibshirani, 2004, as shipped with scikit-learn).\n"
    )
    say(
        "$ " + shlex.join(["clearfit", "fit", str(data), "--target", _TARGET, "--out", str(folder)])
    )
    fit_and_show(str(data), _TARGET, folder, as_json=False)
    predict = ["clearfit", "predict", str(folder / MODEL_FILE), str(data), "--interval", "0.9"]
    say(f"Open the report in a browser, then try:\n$ {shlex.join(predict)}")
