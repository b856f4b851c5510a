"""Arrays as people save them: an ordinary file reads like a clean one, and no value changes silently."""

import io
import os
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.echo import assert_same, echo_model, quantized_echo_model, quantizing_echo_model, refusal

CLEAN = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
FLOATS = echo_model(x=("f4", [1, 2, 3]))
PAIR = echo_model(a=("f4", [1, 2]), b=("i8", [1]))
QUANTIZED = quantized_echo_model(np.int8, [1, 4], 0.5, 3)


def saved(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def zip64(file, array):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        np.savez(file, np.zeros(1), x=array)


FORMS = {
    "version2.npy": saved(np.lib.format.write_array, CLEAN, (2, 0)),
    "version3.npy": saved(np.lib.format.write_array, CLEAN, (3, 0)),
    "big_endian.npy": CLEAN.astype(">f4"),
    "fortran.npy": np.asfortranarray(CLEAN),
    "big_endian_fortran_double.npy": np.asfortranarray(CLEAN.astype(">f8")),
    "half.npy": CLEAN.astype(np.float16),
    "int64.npy": CLEAN.astype(np.int64),
    "no_batch.npy": CLEAN[0],
    "extra_axis.npy": CLEAN[..., None],
    "misnamed.csv": CLEAN,
    "key=value.npy": CLEAN,
    "stored.npz": saved(np.savez, CLEAN),
    "deflated.npz": saved(np.savez_compressed, anything=CLEAN),
    "with_labels.npz": saved(np.savez, labels=np.ones(1), x=CLEAN),
    "zip64.npz": saved(zip64, CLEAN),
    "raw_data.pb": numpy_helper.from_array(CLEAN).SerializeToString(),
    "float_data.PB": helper.make_tensor(
        "t", TensorProto.FLOAT, CLEAN.shape, CLEAN.ravel()
    ).SerializeToString(),
    "RAW.BIN": CLEAN.tobytes(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_values(echo, name):
    assert_same(echo.read(FLOATS, name, FORMS[name]), CLEAN)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "i8", "f4"])
@pytest.mark.parametrize("shape", [[], [3], [0, 2]])
def test_outputs_keep_their_type_and_shape(echo, dtype, shape):
    array = np.ones(shape, dtype)
    assert_same(echo.read(echo_model(x=(dtype, shape)), "x.npy", array), array)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.npy", b"", "empty"),
        ("x.npy", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("x.npy", saved(np.save, CLEAN)[:-1], "truncated"),
        ("x.npy", saved(np.save, CLEAN)[:40], "truncated"),
        ("x.npy", saved(np.save, CLEAN) * 2, "more than one"),
        ("x.npy", CLEAN.reshape(1, 3, 2), "expected the shape [1,2,3], found [1,3,2]"),
        ("x.npy", CLEAN.astype(np.uint8), "expected f32 data, found u8"),
        ("x.npy", CLEAN.astype(np.complex64), "'c8'"),
        ("x.npy", CLEAN.astype(object), "pickled"),
        ("x.npy", np.zeros(2, "f4,i4"), "records"),
        ("x.npy", np.full((2, 3), 1e300), "1e+300"),
        ("x.npy", np.full((2, 3), 2**24 + 1), "16777217"),
        ("x.npz", saved(np.savez, CLEAN)[:-30], "truncated"),
        ("x.npz", saved(np.savez, CLEAN).replace(b"\x80\x3f", b"\x81\x3f"), "checksum"),
        ("x.npz", saved(np.savez, p=CLEAN, q=CLEAN), "found 'p', 'q'"),
        ("x.bin", bytes(25), "(24 bytes), found 25 bytes"),
        ("x.pb", b"\xff\xff\xff", "ONNX tensor"),
        ("x.gif", b"GIF89a", "GIF89a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(echo, name, content, cause):
    message = echo.refusal_of(FLOATS, name, content)
    assert cause in message and name in message


@pytest.mark.parametrize("name", ["fortran.npy", "deflated.npz", "zip64.npz", "float_data.PB"])
def test_damage_never_crashes(echo, name):
    random = np.random.default_rng(0)
    content = np.frombuffer(echo.file(name, FORMS[name]).read_bytes(), np.uint8)
    for _ in range(20):
        damaged = content.copy()
        damaged[random.integers(len(content), size=3)] = random.choice([0, 1, 57, 127, 255], 3)
        assert echo.run(FLOATS, "-i", echo.file(name, damaged.tobytes())).returncode in (0, 1)


def test_integers_are_never_wrapped_or_truncated(echo):
    model = echo_model(x=("i1", [2]))
    assert_same(echo.read(model, "x.npy", np.array([-128.0, 127.0])), np.int8([-128, 127]))
    for bad in np.array([0, 128]), np.array([0, 0.5]), np.array([0, np.nan]), np.uint64([0, 2**64 - 1]):
        assert "element 1" in echo.refusal_of(model, "x.npy", bad)


def test_the_largest_unsigned_integer_is_printed_as_it_is(echo):
    given = np.uint64([1, 2**64 - 1])
    assert_same(echo.read(echo_model(x=("u8", [2])), "x.npy", given), given)
    assert "1 18446744073709551615" in echo.printed


def test_floats_are_quantized_and_clipping_is_reported(echo):
    assert_same(echo.read(QUANTIZED, "x.npy", np.array([0.25, 0.75, -2, 1e9])), np.int8([[3, 5, -1, 127]]))
    assert "1 value clipped" in echo.notes
    assert "NaN" in echo.refusal_of(QUANTIZED, "x.npy", np.full(4, np.nan))


def test_whole_numbers_of_another_type_need_a_word(echo):
    numbers = np.array([1, 0, 1, 1])
    assert_same(echo.read(QUANTIZED, "x.npy", np.int8(numbers)), np.int8([numbers]))
    assert_same(echo.read(QUANTIZED, "x.npy", numbers * 1.0, "--values", "stored"), np.int8([numbers]))
    for given in (numbers.astype(dtype) for dtype in ("?", "u1", "i2", "i4", "i8")):
        assert "--values real or --values stored" in echo.refusal_of(QUANTIZED, "x.npy", given)
        assert_same(echo.read(QUANTIZED, "x.npy", given, "--values", "stored"), np.int8([numbers]))
        assert_same(echo.read(QUANTIZED, "x.npy", given, "--values", "real"), np.int8([2 * numbers + 3]))
    # Here the two meanings are one.
    assert_same(echo.read(quantized_echo_model(np.int8, [4], 1, 0), "x.npy", numbers), np.int8(numbers))


UNIT = quantized_echo_model(np.int8, [1, 100], 1 / 255, -128)
STROKE = np.float32([[0] * 85 + [1] + [255] * 14])


def test_floats_in_other_units_are_refused_whatever_the_background(echo):
    for name, content in ("x.npy", STROKE), ("x.csv", ",".join(map(str, STROKE[0] + 0.001))):
        message = echo.refusal_of(UNIT, name, content)
        assert "to 255, but i8<0.003921569:-128> holds 0 to 1" in message


def test_what_calibration_clips_a_little_is_not_refused(echo):
    for values in STROKE / 255 * 1.05, np.random.default_rng(0).normal(0.5, 0.4, (1, 100)):
        got = echo.read(UNIT, "x.npy", values)
        assert_same(got, np.int8(np.clip(np.round(np.float32(values) * 255), 0, 255) - 128))
        assert "clipped to its range" in echo.notes


def test_a_file_of_samples_is_judged_whole_and_a_large_sample_alone(echo):
    single = quantized_echo_model(np.int8, [1, 1], 1 / 255, -128)
    echo.outputs(single, "--data", echo.file("d.npy", np.float32([0.5, 0.25, 9])))
    assert "1 value clipped" in echo.notes
    assert "from 0.5 to 9" in echo.refusal(single, "--data", echo.file("d.npy", np.float32([0.5, 7, 9])))
    samples = np.full((5, 100), 0.5)
    samples[3] *= 255
    assert "sample 3: most values" in echo.refusal(UNIT, "--data", echo.file("d.npy", samples))


def test_a_model_that_quantizes_its_float_input_saturates_as_it_says(echo):
    model = quantizing_echo_model([1, 100], 1 / 255, 0)
    assert_same(echo.read(model, "x.npy", STROKE), np.minimum(STROKE, 1))
    assert "they go from 0 to 255, but u8<0.003921569:0> holds 0 to 1" in echo.notes
    echo.read(model, "x.npy", STROKE / 250)
    assert echo.notes == ""


def test_compare_refuses_floats_outside_the_quantized_input(echo, requant_cli):
    models = echo.file("float", echo_model(x=("f4", [1, 100]))), echo.file("int8", UNIT)
    assert "holds 0 to 1" in refusal(requant_cli("compare", *models, "--data", echo.file("d.npy", STROKE)))


def test_raw_data_decides_one_open_dimension(echo):
    assert_same(echo.read(echo_model(x=("f4", ["batch", "rows", 3])), "x.bin", CLEAN.tobytes()), CLEAN)
    assert "--shape" in echo.refusal_of(echo_model(x=("f4", [1, "h", "w"])), "x.bin", CLEAN.tobytes())


def test_files_bind_by_name_and_then_in_order(echo):
    a, b = np.float32([[1, 2]]), np.int64([3])
    first, second = echo.file("a.npy", a), echo.file("b.npy", b)
    archive = echo.file("named.npz", saved(np.savez, b=b, a=a))
    for files in (
        [first, second],
        [second, f"a={first}"],
        [archive],
        [f"b={archive}", first],
        [echo.file("unnamed.npz", saved(np.savez, a, b))],
    ):
        assert [array.tolist() for array in echo.outputs(PAIR, "-i", *files)] == [[[1, 2]], [3]]
    assert "no file for input 'b'" in echo.refusal(PAIR, "-i", first)
    assert "one too many" in echo.refusal(PAIR, "-i", first, second, second)
    assert "given twice" in echo.refusal(PAIR, "-i", f"a={first}", archive)
    assert "no input 'c'; it has 'a', 'b'" in echo.refusal(PAIR, "-i", f"c={first}")


@pytest.mark.parametrize("batch", [1, "batch"])
def test_data_takes_every_sample_under_a_folder(echo, batch):
    samples = np.arange(8 * 6, dtype=np.float32).reshape(8, 1, 2, 3)
    echo.file("data/1.npy", samples[0])
    echo.file("data/2.NPY", samples[1:3, 0].astype(np.float64))
    echo.file("data/3.bin", samples[3:5].tobytes())
    echo.file("data/4.csv", saved(np.savetxt, samples[5:7].reshape(2, 6), delimiter=","))
    echo.file("data/inner/5.npy", samples[7, 0])
    echo.file("data/._1.npy", "left by macOS")
    echo.file("data/README.md", "notes")
    (got,) = echo.outputs(echo_model(x=("f4", [batch, 2, 3])), "--data", echo.folder / "data")
    assert_same(got, samples)
    assert "2.NPY[1]\t12 13 14 15 16 17\n" in echo.printed
    assert "skipped 1 file of other kinds (1 .md)" in echo.notes and "skipped 1 hidden item" in echo.notes


def test_data_follows_links_and_reads_each_folder_once(echo):
    data = echo.file("data/b.npy", CLEAN).parent
    echo.file("data/real/c.npy", CLEAN)
    echo.file("elsewhere/a.npy", CLEAN)
    links = {
        "data/linked": "../elsewhere",
        "data/alias": "real",
        "data/up": "..",
        "elsewhere/back": "../data",
    }
    for link, target in links.items():
        (echo.folder / link).symlink_to(target)
    echo.outputs(FLOATS, "--data", data)
    names = [line.split("\t")[0].removeprefix(f"{data}/") for line in echo.printed.splitlines()]
    assert names == ["b.npy", "linked/a.npy", "real/c.npy"]
    assert "2 links to a folder that is already included" in echo.notes
    assert "1 link to a folder that encloses it" in echo.notes


@pytest.mark.parametrize("target", ["gone", "more"], ids=["dangling", "loop"])
def test_a_broken_link_under_data_is_an_error(echo, target):
    data = echo.file("data/a.npy", CLEAN).parent
    (data / "more").symlink_to(target)
    assert "more'" in echo.refusal(FLOATS, "--data", data)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read any folder")
def test_an_unreadable_folder_under_data_is_an_error(echo):
    data = echo.file("data/a.npy", CLEAN).parent
    (data / "locked").mkdir(0)
    assert "locked'" in echo.refusal(FLOATS, "--data", data)


def test_whatever_else_data_leaves_out_is_said(echo):
    for name in "a.txt", "b.txt", "c.tiff", "d":
        echo.file(f"data/{name}", "1,2,3,4,5,6")
    assert "(1 with no extension, 1 .tiff, 2 .txt)" in echo.refusal(FLOATS, "--data", echo.folder / "data")
    echo.file("data/e.npz", saved(np.savez, x=CLEAN, x_test=CLEAN))
    echo.file("data/f.csv", "1,2,3,4,5,6\n,,,,,\n#1,2,3,4,5,6\n\n1,2,3,4,5,6\n,,,,,\n\n")
    assert len(echo.outputs(FLOATS, "--data", echo.folder / "data")[0]) == 3
    for said in "skipped 4 files", "no input: 'x_test'", "1 comment line", "3 empty rows":
        assert said in echo.notes
    assert "found 49 bytes" in echo.refusal(FLOATS, "--data", echo.file("more.bin", bytes(49)))
    assert "found 7 rows" in echo.refusal(FLOATS, "--data", echo.file("more.csv", "1\n" * 7))


def test_data_for_several_inputs_comes_in_archives(echo):
    a, b = np.ones((3, 2)), np.arange(3)
    assert_same(echo.outputs(PAIR, "--data", echo.file("d.npz", saved(np.savez, a=a, b=b)))[1], b[:, None])
    assert "3 samples" in echo.refusal(PAIR, "--data", echo.file("d.npz", saved(np.savez, a=a, b=b[:2])))
    assert "nothing for input 'b'" in echo.refusal(PAIR, "--data", echo.file("d.npy", a))


def test_what_an_archive_holds_besides_is_named(echo):
    archive = io.BytesIO(saved(np.savez, x=CLEAN, names=["seven"]))
    with zipfile.ZipFile(archive, "a") as members:
        members.writestr("notes.txt", "words")
    assert_same(echo.read(FLOATS, "x.npz", archive.getvalue()), CLEAN)
    assert "like no input: 'names'" in echo.notes and "not .npy files: 'notes.txt'" in echo.notes
    assert "'x.npy': expected an array of" in echo.refusal_of(FLOATS, "x.npz", saved(np.savez, x=["seven"]))


def test_no_data_is_an_error(echo):
    assert "has no .npy" in echo.refusal(FLOATS, "--data", echo.file("data/notes.md", "words").parent)
    assert "no values" in echo.refusal(FLOATS, "--data", echo.file("none.npy", np.zeros((0, 2, 3))))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_long_archive_is_read_in_pieces(echo, save):
    # Several pieces long even when deflated. As float64 it is read twice, first to check that it converts.
    samples = np.random.default_rng(0).random((9, 1, 7001), np.float32)
    archive = saved(save, x=np.float64(samples))
    model = echo_model(x=("f4", [1, 7001]))
    assert_same(echo.outputs(model, "--data", echo.file("x.npz", archive))[0], samples)
    late = len(archive) * 9 // 10
    damaged = archive[:late] + bytes(8) + archive[late + 8 :]
    assert "damaged" in echo.refusal(model, "--data", echo.file("x.npz", damaged))
