"""A folder of files as one table, and how large a file's table is."""

import gzip

import numpy as np
import polars as pl
import pytest

import clearfit
from clearfit import InputError
from clearfit.cli.main import main
from clearfit.tables.read.size import size_in_memory
from clearfit.workflow.options import Options
from clearfit.workflow.store.sources import read_whole


def read(folder, *contents):
    for number, content in enumerate(contents):
        (folder / f"part-{number}.csv").write_text(content)
    return read_whole(folder, "y", Options())


def test_a_column_is_typed_where_it_is_first_filled_in(tmp_path):
    table = read(
        tmp_path,
        "town,day,size,y\n",
        "town,day,size,y\n,,NA,1\n",
        "",
        "y;size;day;town;new\n2;1,5;13.01.2024;Bern;0\n",
    )
    assert [table[name].kind for name in table.names] == ["text", "date", "number", "number"]
    assert table["size"].labels() == ["", "1.5"]
    assert list(table.dropped) == ["new"]


def test_messages_name_the_file(tmp_path):
    rows = "x,y\n" + "".join(f"{x}.5,{x % 7}.5\n" for x in range(9))
    notes = read(tmp_path, *[rows + ",\n1,1\n"] * 2).notes
    assert notes == [f"In {tmp_path / f'part-{n}.csv'}: Skipped 1 empty row." for n in (0, 1)]
    read(tmp_path, rows, "x,y\nabout 7,1\n")
    with pytest.raises(
        InputError, match=r"part-1.csv: Column 'x' has 'about 7' in line 2.*--numeric"
    ):
        clearfit.fit(tmp_path, "y", model="ridge")


def test_predict_and_evaluate_take_a_folder_in_the_order_of_its_numbers(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    rows, folder = pl.DataFrame({"x": x, "y": x + noise}), tmp_path / "parts"
    folder.mkdir()
    for number, part in enumerate(rows.iter_slices(10)):
        part.write_csv(folder / f"part-{number}.csv")
    model = clearfit.fit(folder, "y", model="ridge", out=tmp_path)
    np.testing.assert_allclose(model.predict(folder), model.predict(rows))
    assert model.evaluate(folder)["test"] == pytest.approx(model.evaluate(rows)["test"])
    assert main(["predict", str(tmp_path), str(folder), "--out", str(folder / "part-3.csv")]) == 2
    # The model is as strict about new rows as one from a single file.
    with pytest.raises(InputError, match="about 7"):
        model.predict({"x": ["about 7"]})


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "parquet.csv"])
def test_size_follows_the_cells_however_tightly_they_are_stored(tmp_path, name):
    rows, path = pl.DataFrame(np.zeros((50_000, 20), int)), tmp_path / name
    text = rows.write_csv().encode()
    path.write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    if name.startswith("parquet"):
        rows.write_parquet(path)
    assert size_in_memory(path) == pytest.approx(8e6, rel=0.05)


def test_ids_may_change_their_form_between_files(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    rows = [f"{'A' * (n >= 30)}{n},{x[n]},{x[n] + noise[n]}\n" for n in range(60)]
    read(tmp_path, *("id,x,y\n" + "".join(part) for part in (rows[:30], rows[30:])))
    assert len(clearfit.fit(tmp_path, "y", model="ridge").predict(tmp_path)) == 60
