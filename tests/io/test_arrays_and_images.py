import contextlib
import math
import tracemalloc
import uuid
from pathlib import Path

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import io, ndimage, sparse
from sklearn.datasets import load_digits
from support import bench, random_patterns

import specklekit as sk
from specklekit.io import arrays
from specklekit.io.frames import open_frames, read_frames
from specklekit.io.inputs import read_inputs, read_targets, read_training
from specklekit.io.kinds import Kind, kind_of
from specklekit.io.matrices import read_matrix
from specklekit.io.patterns import read_patterns
from specklekit.io.scenes import read_scenes
from specklekit.io.tables import Layout

STORED = Path(__file__).parents[1] / "format1"
FRAMES = np.random.default_rng(0).integers(0, 4096, (12, 50, 70), np.uint16)
COLOUR = np.random.default_rng(1).integers(0, 256, (4, 5, 7, 3), np.uint8)


def save_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file.create_dataset(f"run/{name}", data=values, compression="gzip")


def save_matlab_73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in variables.items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")


def save_folder(path, pictures, suffix, save=lambda path, picture: Image.fromarray(picture).save(path)):
    path.mkdir(parents=True)
    for number, picture in enumerate(pictures):
        save(path / f"shot {number}{suffix}", picture)


def save_rgb48(path, picture):
    path.write_bytes(imagecodecs.png_encode(np.stack([picture] * 3, axis=-1)))


def save_split_ome(folder):
    """One series of 12 planes in two files, each of which describes the whole, as Micro-Manager writes them."""
    folder.mkdir()
    ids = {f"part{number}.ome.tif": f"urn:uuid:{uuid.UUID(int=number + 1)}" for number in range(2)}
    parts = "".join(
        f'<TiffData FirstT="{6 * number}" IFD="0" PlaneCount="6"><UUID FileName="{name}">{ids[name]}</UUID></TiffData>'
        for number, name in enumerate(ids)
    )
    for number, name in enumerate(ids):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{ids[name]}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="70" SizeY="50" '
            f'SizeZ="1" SizeC="1" SizeT="12"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>{parts}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(folder / name, FRAMES[6 * number :][:6], description=xml, metadata=None)


LAST = np.moveaxis(FRAMES, 0, -1)
SAVERS = {
    "a.npy": lambda path: np.save(path, FRAMES),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(FRAMES)),
    "big-endian.npy": lambda path: np.save(path, FRAMES.astype(">u2")),
    "last.npy@-1": lambda path: np.save(path, np.ascontiguousarray(LAST)),
    "a.npz": lambda path: np.savez_compressed(path, shots=FRAMES, bits=12, times=np.arange(12)),
    "two.npz:Lit": lambda path: np.savez(path, lit=FRAMES, dark=FRAMES // 2),
    "first.mat": lambda path: io.savemat(path, {"shots": FRAMES, "gain": 2.0}),
    "last.mat": lambda path: io.savemat(path, {"shots": LAST}),
    "struct.mat:run/shots": lambda path: io.savemat(path, {"run": {"shots": LAST, "dark": LAST // 2}}),
    "new.mat": lambda path: save_matlab_73(path, shots=LAST),
    "a.h5": lambda path: save_hdf5(path, frames=FRAMES, patterns=FRAMES // 2),
    "last.h5:/run/b@2": lambda path: save_hdf5(path, a=FRAMES, b=LAST),
    "a.tif": lambda path: tifffile.imwrite(path, FRAMES, byteorder=">"),
    "lzw.tif": lambda path: tifffile.imwrite(path, FRAMES, compression="lzw"),
    "imagej.tif": lambda path: tifffile.imwrite(path, FRAMES, imagej=True, truncate=True),
    "a.ome.tif": lambda path: tifffile.imwrite(path, FRAMES),
    "planes.tif": lambda path: tifffile.imwrite(path, FRAMES, photometric="minisblack", planarconfig="separate"),
    "png": lambda path: save_folder(path, FRAMES, ".png"),
    "rgb48": lambda path: save_folder(path, FRAMES, ".png", save_rgb48),
    "npy": lambda path: save_folder(path, FRAMES, ".npy", np.save),
    "tiffs": lambda path: save_folder(path, np.split(FRAMES, 2), ".tif", tifffile.imwrite),
    "ome": save_split_ome,
}


@pytest.mark.parametrize("address", SAVERS)
def test_every_format_gives_the_same_frames_in_every_reader(tmp_path, monkeypatch, address):
    monkeypatch.setattr(arrays, "_MAPPED_BYTES", 20_000)
    SAVERS[address](tmp_path / address.split(":")[0].split("@")[0])
    location = f"{tmp_path}/{address}"
    frames = open_frames(location)
    assert frames[:1].dtype == np.uint16
    for rows in slice(None), slice(5, 8), slice(11, 12), slice(3, 3):
        np.testing.assert_array_equal(frames[rows], FRAMES[rows])
    np.save(tmp_path / "y.npy", np.arange(12))
    np.testing.assert_array_equal(read_training(location, str(tmp_path / "y.npy")).values, FRAMES)
    np.testing.assert_array_equal(read_inputs(location, None, 50 * 70, None), FRAMES)


def test_bmp_is_read_with_or_without_a_palette(tmp_path):
    grey = FRAMES[0].astype(np.uint8)
    for mode in "L", "RGB", "P":
        Image.fromarray(grey).convert(mode).save(tmp_path / "a.bmp")
        np.testing.assert_array_equal(read_frames(tmp_path / "a.bmp")[0], grey)


def test_a_series_with_a_missing_part_or_a_file_cut_short_is_refused(tmp_path):
    save_split_ome(tmp_path / "ome")
    np.testing.assert_array_equal(read_frames(tmp_path / "ome" / "part1.ome.tif"), FRAMES)
    (tmp_path / "ome" / "part1.ome.tif").unlink()
    for path in tmp_path / "ome", tmp_path / "ome" / "part0.ome.tif":
        with pytest.raises(ValueError, match="6 of its 12 pages are missing"):
            read_frames(path)
    for name in "a.npy", "a.npz", "last.mat", "a.h5", "a.tif", "lzw.tif", "imagej.tif":
        SAVERS[name](path := tmp_path / name)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
        with pytest.raises(ValueError, match="cannot read"):
            read_frames(path)


@pytest.mark.parametrize("metadata", [{}, None], ids=["with its shape", "bare pages"])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_tiff_cut_at_any_byte_is_refused_or_gives_every_frame(tmp_path, compression, metadata):
    frames = FRAMES[:5, :4, :6]
    tifffile.imwrite(path := tmp_path / "cut.tif", frames, compression=compression, metadata=metadata)
    whole = path.read_bytes()
    for length in range(0, len(whole), 3):
        path.write_bytes(whole[:length])
        with contextlib.suppress(ValueError):
            np.testing.assert_array_equal(read_frames(path), frames, f"cut at {length}")


def test_a_planar_colour_tiff_is_one_picture_in_colour(tmp_path):
    path = tmp_path / "planar.tif"
    planes = np.moveaxis(COLOUR[0], -1, 0)
    tifffile.imwrite(path, planes, photometric="rgb", planarconfig="separate")
    with pytest.raises(ValueError, match=r"in colour.*planar.tif@0"):
        read_frames(path)
    np.testing.assert_array_equal(read_inputs(path, None, COLOUR[0].size, None), COLOUR[:1])
    np.testing.assert_array_equal(read_frames(f"{path}@0"), planes)


def test_a_folder_for_each_class_gives_colour_images_and_their_labels(tmp_path):
    save_folder(tmp_path / "cat", COLOUR[:3], ".png")
    save_folder(tmp_path / "dog", [COLOUR[3, ..., 0]], ".bmp")
    Image.fromarray(COLOUR[0]).save(tmp_path / "cat" / "shot 0.jpg")  # a preview
    data = read_training(tmp_path, None)
    assert data.targets.tolist() == ["cat", "cat", "cat", "dog"]
    np.testing.assert_array_equal(data.values, [*COLOUR[:3], COLOUR[3][..., [0, 0, 0]]])
    Image.fromarray(COLOUR[0, 1:]).save(tmp_path / "dog" / "small.bmp")
    with pytest.raises(ValueError, match=r"small.bmp has \(4, 7\) pixels, and .* \(5, 7\)"):
        read_training(tmp_path, None)


def test_an_array_or_an_axis_that_is_in_doubt_gets_a_question(tmp_path):
    np.savez(tmp_path / "a.npz", lit=FRAMES, dark=FRAMES)
    with pytest.raises(ValueError, match=r"lit, dark; name one, as in .*a.npz:lit"):
        read_frames(tmp_path / "a.npz")
    with pytest.raises(ValueError, match="no array 'grey'"):
        read_frames(tmp_path / "a.npz:grey")
    io.savemat(tmp_path / "a.mat", {"f": FRAMES[:, :16, :20]})
    with pytest.raises(ValueError, match=r"a.mat@0 for the first axis, or .*a.mat@-1"):
        read_frames(tmp_path / "a.mat")
    assert read_frames(tmp_path / "a.mat@-1").shape == (20, 12, 16)
    for count in 12, 20:
        np.savetxt(tmp_path / "y.csv", np.arange(count) % 2)
        assert len(read_training(tmp_path / "a.mat", str(tmp_path / "y.csv")).values) == count


def test_data_and_targets_come_from_any_array_file(tmp_path):
    x = np.random.default_rng(0).normal(size=(12, 3))
    y = np.arange(12)
    np.savez(tmp_path / "a.npz", X=x, y=y)
    io.savemat(tmp_path / "a.mat", {"inputs": sparse.csc_matrix(x), "Y": y})
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "xy.npy", np.c_[x, y])
    for name, target in ("a.npz", "y"), ("a.mat", None), ("x.npy", f"{tmp_path}/a.npz:y"), ("xy.npy", "3"):
        data = read_training(tmp_path / name, target)
        np.testing.assert_array_equal(np.c_[data.values, data.targets], np.c_[x, y])


def test_a_nan_among_the_labels_of_an_array_is_missing(tmp_path):
    np.savez(tmp_path / "a.npz", X=FRAMES[:4], y=[0, np.nan, 1, 0])
    with pytest.raises(ValueError, match="row 2: 'nan' is a missing target"):
        read_training(tmp_path / "a.npz", "y")
    data = read_training(tmp_path / "a.npz", "y", Layout(unlabelled="drop"))
    np.testing.assert_array_equal(data.values, FRAMES[[0, 2, 3]])


def test_labels_come_from_cells_character_arrays_and_hdf5_strings(tmp_path):
    labels = ["thé", "red fox", "thé"]
    io.savemat(tmp_path / "cells.mat", {"labels": np.array(labels, object)})
    io.savemat(tmp_path / "chars.mat", {"labels": np.array(labels)})
    with h5py.File(tmp_path / "strings.h5", "w") as file:
        file["labels"] = labels
    with h5py.File(tmp_path / "cells73.mat", "w", userblock_size=512) as file:
        cells = file.create_dataset("labels", (1, 3), h5py.ref_dtype)
        cells.attrs["MATLAB_class"] = np.bytes_("cell")
        for number, label in enumerate(labels):
            text = file.create_dataset(f"#refs#/{number}", data=np.array([[ord(c)] for c in label], np.uint16))
            text.attrs["MATLAB_class"] = np.bytes_("char")
            cells[0, number] = text.ref
    for path in tmp_path.iterdir():
        assert read_targets(path, 3).tolist() == labels


@pytest.mark.parametrize("fields", [("real", "imag"), ("imag", "real"), ("i", "r"), ("Im", "Re")])
def test_the_parts_of_a_complex_number_are_found_by_name(tmp_path, fields):
    records = np.zeros((2, 3), [(field, "f4") for field in fields])
    for field in fields:
        records[field] = 1 if field[0] in "rR" else 2
    save_hdf5(tmp_path / "m.h5", tm=records)
    np.testing.assert_array_equal(read_matrix(tmp_path / "m.h5"), np.full((2, 3), 1 + 2j))


def test_patterns_come_from_any_kind_of_file(tmp_path):
    patterns = random_patterns(11).astype(np.uint8)
    io.savemat(tmp_path / "first.mat", {"p": patterns})
    io.savemat(tmp_path / "last.mat", {"p": np.moveaxis(patterns, 0, -1)})
    np.savetxt(tmp_path / "flat.csv", patterns.reshape(11, -1), "%d", ";")
    tifffile.imwrite(tmp_path / "stack.tif", patterns)
    save_folder(tmp_path / "folder", patterns * 255, ".png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_patterns(path, bench())[:] > 0, patterns, path.name)


@pytest.mark.parametrize(("modulation", "unit"), [("phase", 256 / math.tau), ("amplitude", 255)])
def test_greys_follow_one_rule_in_arrays_and_images(tmp_path, modulation, unit):
    backend = bench(slm={"modulation": modulation})
    greys = FRAMES[:2, :6, :9].astype(np.uint8)
    np.save(tmp_path / "a.npy", greys)
    save_folder(tmp_path / "png", greys, ".png")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(read_patterns(path, backend)[:], greys / unit, rtol=1e-6)
    for dtype in np.int64, np.float64, np.uint16:
        np.save(tmp_path / "a.npy", greys.astype(dtype))
        with pytest.raises(ValueError, match="give --greys"):
            read_patterns(tmp_path / "a.npy", backend)
        np.testing.assert_allclose(read_patterns(tmp_path / "a.npy", backend, greys=256)[:], greys / unit, rtol=1e-6)
    np.save(tmp_path / "a.npy", greys / 255)
    np.testing.assert_array_equal(read_patterns(tmp_path / "a.npy", backend)[:], greys / 255)


def test_a_file_of_the_wrong_kind_is_named_as_what_it_is(tmp_path):
    texts = {
        "bench.toml": ("[slm]\n", Kind.SETUP),
        "sweep.toml": ('job = "rank"\n[grid]\n', Kind.SWEEP),
        "EMVA1288_Data.txt": ("v 3.0\nn 12 640 480\nd 1.0\ni a.png\n", Kind.EMVA),
        "model.pkl": ("", Kind.PICKLE),
    }
    kinds = {STORED / "model.h5": Kind.MODEL, STORED / "matrix.h5": Kind.CALIBRATION}
    for name, (text, kind) in texts.items():
        (tmp_path / name).write_text(text)
        kinds[tmp_path / name] = kind
    readers = read_frames, lambda path: read_training(path, "y"), lambda path: read_patterns(path, bench())
    for path, kind in kinds.items():
        for reader in readers:
            with pytest.raises(ValueError, match=f"is {kind.value}, and this needs"):
                reader(path)
    save_hdf5(tmp_path / "own.h5", patterns=FRAMES, frames=FRAMES)
    assert kind_of(tmp_path / "own.h5") is Kind.ARRAY
    with pytest.raises(ValueError, match=r"is a file of arrays.*specklekit import"):
        sk.open_backend(tmp_path / "own.h5")
    with pytest.raises(ValueError, match="is a recording, and this needs a model"):
        sk.load_model(STORED / "recording.h5")


def test_an_emva_descriptor_sorts_its_images_into_scenes(tmp_path):
    save_folder(tmp_path / "images", FRAMES[:4], ".png")
    lines = ["v 3.0", "n 12 70 50", "b 40,5 120", "i images\\shot 0.png", "i images\\shot 1.png", "d 40,5"]
    (tmp_path / "emva.txt").write_text("\r\n".join([*lines, "i images/shot 2.png", "i images/shot 3.png"]))
    bright, dark = read_scenes(tmp_path / "emva.txt")
    assert [(scene.bright, scene.dose) for scene in (bright, dark)] == [(True, 120), (False, 40.5)]
    np.testing.assert_array_equal(dark.frames[:], FRAMES[2:4])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.h5", "a.tif", "folder"])
def test_opening_and_slicing_takes_the_memory_of_a_slice(tmp_path, monkeypatch, name):
    monkeypatch.setattr(arrays, "_HELD_BYTES", 0)
    frames = np.tile(FRAMES, (8, 4, 4))
    savers = {"a.npy": np.save, "a.npz": np.savez, "a.tif": tifffile.imwrite}
    savers["a.h5"] = lambda path, values: save_hdf5(path, frames=values)
    savers["folder"] = lambda path, values: save_folder(path, values, ".tif", tifffile.imwrite)
    savers[name](tmp_path / name, frames)
    open_frames(tmp_path / name)  # its imports are not counted
    tracemalloc.start()
    last = open_frames(tmp_path / name)[-2:]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(last, frames[-2:])
    assert peak < frames.nbytes / 4


def test_camera_frames_are_told_from_other_data(tmp_path):
    generator = np.random.default_rng(0)
    camera = bench(camera={"exposure_s": 2e-5, "bit_depth": 8})
    blurred = ndimage.gaussian_filter(generator.normal(size=(40, 32, 32)), (0, 4, 4))
    stacks = [
        (camera.acquire(random_patterns(40)), True),
        (load_digits().images[:40], False),
        (generator.normal(size=(40, 16, 16)), False),
        (np.exp(10 * blurred), False),
    ]
    for values, measured in stacks:
        np.savez(tmp_path / "a.npz", X=values, y=np.arange(40))
        assert bool(read_training(tmp_path / "a.npz", "y").measured) == measured
