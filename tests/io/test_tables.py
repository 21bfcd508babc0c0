import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specklekit.io.inputs import read_array, read_inputs, read_targets, read_training
from specklekit.io.tables import Layout

VALUES = np.random.default_rng(0).normal(size=(12, 3)).round(4)
LABELS = ["thé", "café, noir", "None"] * 4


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
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    name=st.sampled_from(["data.csv", "DATA.TSV", "data.csv.gz"]),
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(
    tmp_path_factory, form, header, title, blank, ending, encoding, name
):
    lines = table(*form, header).splitlines(keepends=True)
    text = title.format(form[0]) + "".join([*lines[:5], blank.format(form[0]), *lines[5:], blank.format(form[0])])
    data = read(
        tmp_path_factory.mktemp("table"), text.replace("\n", ending).encode(encoding), "KIND" if header else "-1", name
    )
    np.testing.assert_array_equal(data.values, VALUES)
    assert (data.targets.tolist(), data.names) == (LABELS, ["a", "b", "c"] if header else None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,kind\n1,2,x\n\n3,4,\n5,6,x\n", "row 4, column 'kind': the cell is empty"),
        ("kind,a,b\nx,1,2\ny,4\nx,5,6\n", "row 3 has 2 cells"),
        ("a,b,kind\n1,2,x\n3,4,y,9\n5,6,x\n7,8,y\n", "row 3 has 4 cells"),
        ("a,b,kind\n1,2,x\n3,inf,y\n5,6,x\n", "row 3, column 'b': 'inf' is not a number"),
        ("a,b,kind\n1,2,x\n3,1_0,y\n5,6,x\n", "'1_0' is not a number"),
        ("a;b;kind\n1,5;2;x\n3;4.5;y\n5;6;x\n", "row 3, column 'b': '4.5'"),
        ("a;b;kind\n1,234;2;x\n3;4;y\n", "row 2, 1,234 could be a decimal or thousands; give --decimal"),
        ("a,b,kind\n1,2,0.5\n3,4,n/a\n5,6,0.7\n", "row 3, column 'kind': 'n/a' is a missing target"),
        ("price,kind\n$1.50,x\n$4,y\n", "remove the units"),
        ('a,kind\n1,"x\n2,y\n3,"x"\n', "stray quote"),
        ("5,2,x\n7,3,y\n4,9,y\n5,1,z\n2,2,z\n", "row 1 .* could be a header or data"),
        ('a,b,kind\n1,2,x\n3,4,"y\n5,6,x\n', "row 3 has a stray quote"),
        ("a,a,kind\n1,2,x\n3,4,y\n", "2 columns named 'a'"),
        ("a,b,c\n1,2,3\n4,5,6\n", "no such column; its columns are a, b, c"),
        ("1,2\n3,4,5\n6,7,8\n", "row 1 has 2 cells"),
        ("0,1,2,3\n5,4,5,1\n6,7,8,0\n", "--header"),
        ("a,b,kind\n", "no rows"),
        ("", "empty"),
        (b"\x00\x01\x81\x02", "not text"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "a;kind\n1,234;x\n3;y\n", decimal=",").values.to_numpy().tolist() == [[1.234], [3]]
    assert read(tmp_path, "7,8\n1,2,3\n4,5,6\n", "0", skip_rows=1).values.to_numpy().tolist() == [[2, 3], [5, 6]]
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


def spectra(labels):
    counts = np.random.default_rng(1).integers(0, 1000, (12, 3))
    return pd.DataFrame(counts, columns=[400, 532, 633]).assign(label=labels)


@pytest.mark.parametrize("labels", [["cat", "dog"] * 6, [0, 1] * 6])
def test_a_header_of_numbers_is_a_header(tmp_path, labels):
    frame = spectra(labels)
    data = read(tmp_path, frame.to_csv(index=False), "-1")
    assert (data.names, data.targets.tolist()) == (["400", "532", "633"], labels)
    for new in frame, frame.drop(columns="label"):
        new.to_csv(tmp_path / "new.csv", index=False)
        np.testing.assert_array_equal(read_inputs(tmp_path / "new.csv", data.names, 3, 3), data.values)


@pytest.mark.parametrize("names", [[0, 1, 2], [400, 500, 600], [650.5, 650, 649.5]])
@pytest.mark.parametrize("index", [True, False])
def test_numbers_unlike_their_columns_are_a_header_though_nobody_expects_them(tmp_path, names, index):
    pd.DataFrame(VALUES, columns=names).to_csv(tmp_path / "x.csv", index=index)
    np.testing.assert_array_equal(read_inputs(tmp_path / "x.csv", None, 3, None), VALUES)


@pytest.mark.parametrize("seed", range(40))
def test_a_first_row_of_data_is_never_lost_as_a_header(tmp_path, seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=(30, 3)) if seed % 2 else generator.integers(0, 9, (30, 3))
    values = np.cumsum(values, axis=0) if seed % 3 else np.sort(values, axis=1)
    np.savetxt(tmp_path / "x.txt", values)
    np.testing.assert_allclose(read_array(tmp_path / "x.txt"), values, rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("y\n1,5\n2,25\n3,5\n", [1.5, 2.25, 3.5]),
        ("1,5\n2\n3,5\n", [1.5, 2, 3.5]),
        ("1,5\n2,05\n3,5\n", [1.5, 2.05, 3.5]),
        ("id,label\n1,0\n2,1\n3,1\n", [0, 1, 1]),
        ("id;label\n7;cat\n8;dog\n9;cat\n", ["cat", "dog", "cat"]),
        (",0\n0,5\n1,6\n2,5\n", [5, 6, 5]),
        ("0\n0.5\n1.5\n2.5\n", [0.5, 1.5, 2.5]),
        ("u,v\n4,0\n2,1\n3,1\n", [[4, 0], [2, 1], [3, 1]]),
        ("1,5\n7,25\n3,5\n", "give --decimal , for one, or --separator , for two"),
        ("id,label\n31,0\n7,1\n12,1\n", "--target .*y.csv:label"),
        ("a.png,0\nb.png,1\nc.png,1\n", "--target .*y.csv:1"),
        ("1\n2\n", "2 targets, but the data have 3 rows"),
    ],
)
def test_a_file_of_targets_gives_what_was_meant_or_a_question(tmp_path, text, targets):
    (tmp_path / "y.csv").write_text(text)
    if isinstance(targets, str):
        with pytest.raises(ValueError, match=targets):
            read_targets(tmp_path / "y.csv", 3)
    else:
        assert read_targets(tmp_path / "y.csv", 3).tolist() == targets


def test_the_questions_about_targets_can_be_answered(tmp_path):
    (tmp_path / "y.csv").write_text("1,5\n7,25\n3,5\n")
    assert read_targets(tmp_path / "y.csv", 3, Layout(decimal=",")).tolist() == [1.5, 7.25, 3.5]
    assert read_targets(tmp_path / "y.csv", 3, Layout(separator=",")).shape == (3, 2)
    (tmp_path / "y.csv").write_text("id,label\n31,0\n7,1\n12,1\n")
    assert read_targets(tmp_path / "y.csv:LABEL", 3).tolist() == [0, 1, 1]


@pytest.mark.parametrize("word", ["NA", "#N/A", "?", "NaN", "nan", ""])
@pytest.mark.parametrize("labels", [("cat", "dog"), (0, 1)])
def test_a_missing_label_is_no_class(tmp_path, word, labels):
    text = f"a,kind\n1,{labels[0]}\n2,{word}\n3,{labels[1]}\n"
    with pytest.raises(ValueError, match=r"row 3, column 'kind'.*--unlabelled drop"):
        read(tmp_path, text)
    data = read(tmp_path, text, unlabelled="drop")
    assert (data.values["a"].tolist(), tuple(data.targets)) == ([1, 3], labels)


def test_na_can_be_kept_as_a_class(tmp_path):
    assert read(tmp_path, "a,kind\n1,EU\n2,NA\n", unlabelled="keep").targets.tolist() == ["EU", "NA"]


def test_labels_that_are_equal_only_as_numbers_stay_apart(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a,kind\n" + "1,1.1\n2,1.10\n3,2\n4,2.0\n" * 2)
    for task in None, "classification":
        assert read_training(path, "kind", task=task).targets.tolist() == ["1.1", "1.10", "2", "2"] * 2
    assert read_training(path, "kind", task="regression").targets.tolist() == [1.1, 1.1, 2, 2] * 2


def test_words_missing_inputs_flags_and_thousands_are_handed_on(tmp_path):
    rows = 'red,1.5,True,"1,234.5",2,x\n?,NA,False,7,5more,y\nblue,,True,\N{MINUS SIGN}2,4,x\n'
    data = read(tmp_path, "colour,size,wet,cost,doors,kind\n" + rows * 3)
    assert data.values["colour"].tolist()[:3] == ["red", None, "blue"]
    assert data.values["doors"].tolist()[:3] == ["2", "5more", "4"]
    numbers = [[1.5, 1, 1234.5], [np.nan, 0, 7], [np.nan, 1, -2]]
    np.testing.assert_array_equal(data.values[["size", "wet", "cost"]][:3], numbers)
    (tmp_path / "new.csv").write_text("doors,size\n2,1\n4,\n")
    new = read_inputs(tmp_path / "new.csv", ["size", "doors"], 2, None, words=[1])
    assert new["doors"].tolist() == ["2", "4"]


def test_a_frame_of_dummies_is_numbers(tmp_path):
    frame = pd.get_dummies(pd.DataFrame({"kind": [0, 1] * 6, "colour": LABELS}))
    np.testing.assert_array_equal(read(tmp_path, frame.to_csv(index=False)).values, frame.iloc[:, 1:])


def test_a_table_of_words_alone_has_its_header_found(tmp_path):
    assert read(tmp_path, "cap,smell,class\n" + "flat,sweet,e\nbell,foul,p\n" * 3, "-1").names == ["cap", "smell"]


def test_a_workbook_is_read_and_its_sheet_can_be_named(tmp_path):
    frame = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(kind=LABELS)
    frame.to_excel(tmp_path / "one.xlsx", startrow=2)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        frame[:2].to_excel(book, sheet_name="Trial")
        frame.to_excel(book, sheet_name="Run 2", index=False)
    with pytest.raises(ValueError, match=r"sheets Trial, Run 2; name one, as in .*two.xlsx:Trial"):
        read_training(tmp_path / "two.xlsx", "kind")
    for name in "one.xlsx", "two.xlsx:run 2":
        data = read_training(tmp_path / name, "kind")
        np.testing.assert_array_equal(data.values, VALUES)
        assert data.targets.tolist() == LABELS
    assert read_targets(tmp_path / "two.xlsx:Run 2/kind", 12).tolist() == LABELS


@pytest.mark.parametrize("label", ["T °C €", "猫", "кошка", "ÉTÉ à"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, label):
    assert read(tmp_path, f"a,kind\n1,{label}\n2,x\n").targets[0] == label


def test_what_lies_beyond_the_sample_is_checked_too(tmp_path):
    start = "a,b,kind\n" + "1,2,x\n3,5,y\n" * 600
    assert len(read(tmp_path, start + "1,2,x,,\n").targets) == 1201
    for row, message in ("1,2,x,9", "row 1202 has 4 cells"), ('1,"2,500",x', "row 1202, column 'b'"):
        with pytest.raises(ValueError, match=message):
            read(tmp_path, start + row)


def test_a_row_of_units_belongs_to_the_header(tmp_path):
    data = read(tmp_path, "power,angle,kind\nmW,[rad],\n1,2,x\n3,5,y\n")
    assert data.values.to_numpy().tolist() == [[1, 2], [3, 5]]


def test_a_long_scale_of_wavelengths_is_a_header_among_counts_of_its_own_size(tmp_path):
    counts = np.random.default_rng(0).integers(0, 1000, (8, 12))
    pd.DataFrame(counts, columns=np.geomspace(400, 700, 12).round(1)).to_csv(tmp_path / "x.csv", index=False)
    np.testing.assert_array_equal(read_array(tmp_path / "x.csv"), counts)


def test_labels_that_differ_only_in_case_are_pointed_out(tmp_path, caplog):
    assert read(tmp_path, "a,kind\n1,cat\n2,Cat.\n").targets.tolist() == ["cat", "Cat."]
    assert "'Cat.' and 'cat'" in caplog.text


@given(
    st.lists(st.sampled_from([*'012,;.\t "\n\r-ex', "NA", "kind", "é"]), max_size=40), st.sampled_from(["-1", "kind"])
)
def test_any_text_is_read_or_gets_one_line(tmp_path_factory, pieces, target):
    try:
        data = read(tmp_path_factory.getbasetemp(), "".join(pieces), target)
    except ValueError as error:
        assert "data.csv" in str(error) and "\n" not in str(error)
    else:
        assert len(data.values) == len(data.targets) > 0
