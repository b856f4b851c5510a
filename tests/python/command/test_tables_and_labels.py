"""Text files as people, spreadsheets and Windows save them."""

import numpy as np
import pytest

from support.echo import assert_same, echo_model, quantized_echo_model

VALUES = np.float32([[[1.5, -2, 0.25], [4, 5000, 6]]])
FLOATS = echo_model(x=("f4", [1, 2, 3]))
CLEAN = "1.5,-2,0.25\n4,5000,6\n"

TABLES = {
    "clean": CLEAN,
    **{f"separator {mark!r}": CLEAN.replace(",", mark) for mark in [";", "\t", "|", "  ", ", ", ",\t"]},
    "CRLF and a byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff\U0001f321\n" + CLEAN).encode("utf-16-be"),
    "a header in a Windows code page": ("°C,µs,durée é\n" + CLEAN).encode("cp1252"),
    "quotes in a header": '5" disk\n"a ""b"", c","d\ne",f\n' + CLEAN,
    "title and header": "Run 3, day two\n\nBMI,b,c\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# 1,2,3\n" + CLEAN + "# 2 rows",
    "empty rows and columns": ",,,,\n,1.5,-2,0.25,\n\n,4,5000,6,\n,,,,",
    "decimal commas": "1,5;-2;0,25\n4;5000;6",
    "quoted decimal commas": '"1,5",-2,"0,25"\n"4","5000","6"',
    "other spellings": "+1.50,\u22122,.25\n4.,5E+3,\u00a06",
    "pandas index": ",0,1,2\n0,1.5,-2,0.25\n1,4,5000,6",
    "R row names": '"","a","b","c"\n"1",1.5,-2,0.25\n"2",4,5000,6',
    "one row": "1.5,-2,0.25,4,5000,6",
    "one column": "x\n" + CLEAN.replace(",", "\n"),
    "one column of decimal commas": '"1,5"\n-2\n"0,25"\n4\n5000\n6',
}


@pytest.mark.parametrize("form", TABLES)
def test_every_table_gives_the_same_values(echo, form):
    assert_same(echo.read(FLOATS, "X.CSV", TABLES[form]), VALUES)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,,6", "line 2, column 2: expected a number, found nothing"),
        ("1,2,3\n4,5", "line 2, column 3"),
        ("1,2,x\n1,2,3\n4,5,6", "line 1, column 3: expected a number, found 'x'"),
        ("1,2,3\n#N/A,2,3\n4,5,6", "line 2, column 1"),
        ("1,2,3\n4,5,6%", "'6%'"),
        ("1,2\n3,4\n5,6", "found 3 rows of 2 numbers"),
        ("1;2;3\n4;5,000;6", "'5,000' on line 2 could mark decimals or thousands"),
        ("1,5;2;3\n4;5.000;6", "one decimal mark"),
        ("0,1,2\n4,5,6", "header or data"),
        ("1,2,3\n4,5,9007199254740993", "too long"),
        ("a,b,c\n", "found none"),
        ("1,2,3\0\n4,5,6".encode("utf-16"), "null byte"),
        ("1,2,3\n\ud800,5,6".encode("utf-16", "surrogatepass"), "invalid UTF-16"),
    ],
)
def test_a_doubtful_table_is_refused(echo, text, cause):
    assert cause in echo.refusal_of(FLOATS, "x.csv", text)


def test_whole_numbers_for_a_quantized_input_need_a_word(echo):
    model = quantized_echo_model(np.int8, [1, 2], 0.5, 3)
    assert_same(echo.read(model, "x.csv", "1,2.5"), np.int8([[5, 8]]))
    assert "--values" in echo.refusal_of(model, "x.csv", "1,2")
    assert_same(echo.read(model, "x.csv", "1,2", "--values", "real"), np.int8([[5, 7]]))
    assert_same(echo.read(model, "x.csv", "1,2", "--values", "stored"), np.int8([[1, 2]]))


def label_arguments(echo, text):
    scores = echo.file("scores.npy", np.float32([[3, 2, 1]]))
    return echo_model(x=("f4", [1, 3])), "-i", scores, "--labels", echo.file("labels.txt", text)


NAMES = ["cat", "café, bar", "owl"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cat\ncafé, bar\nowl", NAMES),
        ("cat \r\ncafé, bar\r\nowl\r\n\r\n".encode("utf-8-sig"), NAMES),
        ("\ncat\n\ncafé, bar\n\nowl".encode("utf-16"), NAMES),
        ("0 cat\n1  café, bar\n2\towl", NAMES),
        ("2: owl\n0: cat\n1: café, bar", NAMES),
        ('1,cat\n2,"café, bar"\n3,owl', NAMES),
        ("1. cat\n2. café, bar\n3. owl", NAMES),
        ('"0","cat"\n"1","café, bar"\n"2","owl"', NAMES),
        ('0.0,cat,\n,,\n1.0,"café, bar",\n2.0,owl,\n,,', NAMES),
        ("0,,\n1,;\n2,a", [",", ";", "a"]),
        (",\n;\na", [",", ";", "a"]),
        ("1.0 mm\n2.0 mm\n3.0 mm", ["1.0 mm", "2.0 mm", "3.0 mm"]),
        ("0 cat\n2 owl", ["cat", "(class 1)", "owl"]),
        ("cat\n\nowl", ["cat", "(class 1)", "owl"]),
        ("0\n1\n2", ["0", "1", "2"]),
        ("20 km/h\n30 km/h\n50 km/h", ["20 km/h", "30 km/h", "50 km/h"]),
        ("0.5 mm\n1.5 mm\n2.5 mm", ["0.5 mm", "1.5 mm", "2.5 mm"]),
    ],
)
def test_labels_name_the_classes(echo, text, names):
    echo.outputs(*label_arguments(echo, text))
    assert echo.printed.splitlines() == [f"{3 - rank:.4f}  {name}" for rank, name in enumerate(names)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("background\ncat\ndog\nowl", "expected 3 labels, one for each class, found 4"),
        ("cat\ndog", "found 2"),
        ("0 cat\n1 dog", "indices from 0 to 1"),
        ("", "found 0"),
    ],
)
def test_labels_that_could_be_shifted_are_refused(echo, text, cause):
    assert cause in echo.refusal(*label_arguments(echo, text))


@pytest.mark.parametrize(("count", "step"), [(5, 1), (3, 1), (5, -1)])
def test_numbers_that_alone_tell_labels_apart_stay(echo, count, step):
    names = ["1 star", *(f"{stars} stars" for stars in range(2, count + 1))]
    scores = echo.file("scores.npy", np.float32([range(count, 0, -1)]))
    echo.outputs(
        echo_model(x=("f4", [1, count])),
        "-i",
        scores,
        "--labels",
        echo.file("labels.txt", "\n".join(names[::step])),
    )
    assert [line.split("  ")[1] for line in echo.printed.splitlines()] == names


def test_two_numbered_columns_are_data_only_among_whole_numbers(echo):
    model = echo_model(x=("f4", [None, 2]))
    assert "header or data" in echo.refusal_of(model, "x.csv", "0,1\n0.5,2")
    assert_same(echo.read(model, "x.csv", "0,1\n1,0"), np.float32([[0, 1], [1, 0]]))
