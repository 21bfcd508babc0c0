import gzip

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import io
from support import bench, random_patterns

from specklekit.io.inputs import read_inputs, read_patterns, read_targets, read_training
from specklekit.io.tables import Layout

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(4)
LABELS = ["thé", "café, noir", "NA"] * 4


def table(separator=",", decimal=".", header=True):
    frame = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(Kind=LABELS)
    return frame.to_csv(sep=separator, decimal=decimal, header=header, index=False)


def read(folder, text, target="kind", name="data.csv", **layout):
    content = text if isinstance(text, bytes) else text.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    return read_training(folder / name, target, Layout(**layout))


@given(
    form=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (",", ",")]),
    header=st.booleans(),
    title=st.sampled_from(["", "Results\n", "My run, of today\n\n", "Title{0}{0}{0}\n{0}{0}{0}\n", "\n\n"]),
    blank=st.sampled_from(["", "\n", "{0}{0}{0}\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(["", "\ufeff"]),
    name=st.sampled_from(["data.csv", "DATA.TSV", "data.csv.gz"]),
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(
    tmp_path_factory, form, header, title, blank, ending, mark, name
):
    lines = table(*form, header).splitlines(keepends=True)
    text = (
        mark + title.format(form[0]) + "".join([*lines[:5], blank.format(form[0]), *lines[5:], blank.format(form[0])])
    )
    data = read(tmp_path_factory.mktemp("table"), text.replace("\n", ending), "KIND" if header else "-1", name)
    np.testing.assert_array_equal(data.values, VALUES)
    assert (data.targets.tolist(), data.names) == (LABELS, ["a", "b", "c"] if header else None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,kind\n1,2,x\n\n3,,y\n5,6,x\n", "row 4, column 'b': the cell is empty"),
        ("a,b,kind\n1,2,x\n3,4\n5,6,x\n", "row 3, column 'kind': the cell is empty"),
        ("a,b,kind\n1,2,x\n3,4,y,9\n5,6,x\n7,8,y\n", "row 3 has 4 cells"),
        ("a,b,kind\n1,2,x\n3,inf,y\n5,6,x\n", "row 3, column 'b': 'inf' is not a number"),
        ("a,b,kind\n1,2,x\n3,1_0,y\n5,6,x\n", "'1_0' is not a number"),
        ("a;b;kind\n1,5;2;x\n3;1.234,5;y\n5;6;x\n", "row 3, column 'b': '1.234,5'"),
        ("a;b;kind\n1,5;2;x\n3;4.5;y\n5;6;x\n", "row 3, column 'b': '4.5'"),
        ("a;b;kind\n1,234;2;x\n3;4;y\n", "row 2, 1,234 could be a decimal or thousands; give --decimal"),
        ("a,b,kind\n1,2,0.5\n3,4,n/a\n5,6,0.7\n", "row 3, column 'kind': 'n/a'"),
        ("id,b,kind\np,2,x\nq,4,y\n", "--drop"),
        ('a,b,kind\n1,2,x\n3,4,"y\n5,6,x\n', "row 3 has a stray quote"),
        ("a,a,kind\n1,2,x\n3,4,y\n", "2 columns named 'a'"),
        ("a,b,c\n1,2,3\n4,5,6\n", "no such column; its columns are a, b, c"),
        ("1,2\n3,4,5\n6,7,8\n", "row 1 has 2 cells"),
        ("0,1,2,3\n5,4,5,1\n6,7,8,0\n", "--header"),
        ("a,b,kind\n", "no rows"),
        ("", "empty"),
        ("a,kind\n1,thé\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "a;kind\n1,234;x\n3;y\n", decimal=",").values.tolist() == [[1.234], [3]]
    assert read(tmp_path, "7,8\n1,2,3\n4,5,6\n", "0", skip_rows=1).values.tolist() == [[2, 3], [5, 6]]
    assert read(tmp_path, "a kind\n1 x\n3 y\n", separator=" ").names == ["a"]
    assert read(tmp_path, "400,500,600\n1,2,3\n", "600", header=True).names == ["400", "500"]


def test_the_index_that_pandas_writes_is_no_input_and_numbered_columns_are_names(tmp_path):
    data = read(tmp_path, pd.DataFrame(VALUES).assign(kind=LABELS).to_csv())
    np.testing.assert_array_equal(data.values, VALUES)


def test_columns_are_matched_by_name_or_else_by_place(tmp_path):
    frame, path = pd.DataFrame(VALUES, columns=["A", "b", "c"]).assign(note=LABELS), tmp_path / "new.csv"
    frame[["note", "c", "A", "b"]].to_csv(path, index=False)
    np.testing.assert_array_equal(read_inputs(path, ["a", "b", "c"], 3, 3), VALUES)
    with pytest.raises(ValueError, match="needs 'd'"):
        read_inputs(path, ["a", "b", "d"], 3, 3)
    frame.to_csv(path, index=False, header=False)
    np.testing.assert_array_equal(read_inputs(path, ["a", "b", "c"], 3, 3), VALUES)
    with pytest.raises(ValueError, match="has 4 columns, and the model takes 2"):
        read_inputs(path, None, 2, None)


@pytest.mark.parametrize("heading", ["", "label\n"])
@pytest.mark.parametrize("labels", [["red fox", "cat"] * 3, [0.5, 2] * 3])
def test_a_file_of_targets_may_have_a_heading(tmp_path, heading, labels):
    (tmp_path / "y.txt").write_text(heading + "\n".join(map(str, labels)))
    assert read_targets(tmp_path / "y.txt", 6).tolist() == labels


def test_data_and_targets_come_from_any_array_file(tmp_path):
    y = np.arange(12)
    np.savez(tmp_path / "a.npz", X=VALUES, y=y)
    io.savemat(tmp_path / "a.mat", {"inputs": VALUES, "Y": y})
    np.save(tmp_path / "x.npy", VALUES)
    np.save(tmp_path / "y.npy", y)
    np.save(tmp_path / "xy.npy", np.c_[VALUES, y])
    for name, target in (("a.npz", "y"), ("a.mat", "y"), ("x.npy", str(tmp_path / "y.npy")), ("xy.npy", "3")):
        data = read_training(tmp_path / name, target)
        np.testing.assert_array_equal(np.c_[data.values, data.targets], np.c_[VALUES, y])


def test_patterns_come_from_any_kind_of_file(tmp_path):
    patterns, backend = random_patterns(11).astype(np.uint8), bench()
    io.savemat(tmp_path / "first.mat", {"p": patterns})
    io.savemat(tmp_path / "last.mat", {"p": np.moveaxis(patterns, 0, -1)})
    np.savetxt(tmp_path / "flat.csv", patterns.reshape(11, -1), "%d", ";")
    tifffile.imwrite(tmp_path / "stack.tif", patterns)
    (tmp_path / "folder").mkdir()
    for number, pattern in enumerate(patterns):
        Image.fromarray(pattern * 255).save(tmp_path / "folder" / f"{number}.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_patterns(path, backend)[:] > 0, patterns, path.name)
    grey = read_patterns(tmp_path / "folder" / "0.png", bench(slm={"modulation": "amplitude"}))
    np.testing.assert_array_equal(grey, patterns[:1])
