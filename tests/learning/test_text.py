import zipfile

import numpy as np
import pytest
from support import Plain, bench

import specklekit as sk
from readout import scoring
from specklekit.io.corpus import python_manual


def spelled(symbols):
    return "".join(" abcdefghijklmnopqrstuvwxyz"[symbol] for symbol in symbols)


def run(task, readout="logistic", **stack):
    return task.run(task.stack(**stack), readout)


@pytest.fixture(scope="module")
def manual():
    return python_manual()


def test_any_text_is_reduced_as_text8_was():
    raw = "Élan—STRASSE, Straße!\r\n\r\nIn 1905: œuvre ﬁn soft\N{SOFT HYPHEN}ware 漢"
    assert spelled(sk.to_symbols(raw)) == "elan strasse strasse in one nine zero five oeuvre fin software "


def test_plain_zipped_and_marked_files_read_alike(tmp_path):
    (tmp_path / "plain").write_text(" anarchism originated")
    (tmp_path / "marked").write_text(" Anarchism\r\noriginated", encoding="utf-8-sig")
    with zipfile.ZipFile(tmp_path / "text8.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "plain", "text8")
        archive.writestr("__MACOSX/._text8", "resource fork")
    assert {spelled(sk.read_corpus(path)) for path in tmp_path.iterdir()} == {" anarchism originated"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", "café".encode("cp1252"), "UTF-8"),
        ("b", "tea".encode("utf-16-le"), "UTF-8"),
        ("c.zip", b"PK\3\4", "unzipped"),
    ],
)
def test_other_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        sk.read_corpus(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": (0, 5000), "val": (4999, 6000)}, "overlap"),
        ({"test": (10**8, 10**9)}, "outside the text"),
        ({"val": (7, 7)}, "too short"),
        ({"window": 13}, "window"),
        ({"repeats": 10**9}, "limit"),
    ],
)
def test_bad_tasks_are_refused(manual, options, message):
    with pytest.raises(ValueError, match=message):
        sk.TextTask(manual, **options)


def test_two_characters_reproduce_the_3_gram_and_ridge_does_not_depend_on_the_basis(text8):
    task = sk.TextTask(text8, window=2)
    logistic = run(task, features=2048)
    assert len(task.slices[0].windows) == 655
    ladder = [rung["val_bpc"] for rung in logistic.ladder.values()]
    assert ladder[1:] == pytest.approx([3.430, 2.902, 2.420, 2.162], abs=5e-4)
    assert logistic.val_bpc == pytest.approx(ladder[2], abs=0.005)
    wide, deep = run(task, "ridge", features=2048), run(task, "ridge", features=1024, depth=2)
    assert round(wide.val_bpc, 3) == round(deep.val_bpc, 3) == 3.373


def test_three_characters_reach_2_59_with_27675_parameters(text8):
    result = run(sk.TextTask(text8, window=3), features=1024, depth=2)
    assert (result.trainable_parameters, result.converged, result.config["slices"]) == (27_675, True, "stand-in")
    assert max(result.val_bpc, result.test_bpc) <= 2.59


@pytest.mark.parametrize("readout", ["ridge", "logistic"])
@pytest.mark.parametrize(("repeats", "drift"), [(1, 0), (3, 0), (1, 1)])
def test_a_camera_that_returns_only_noise_does_not_beat_the_unigram(manual, readout, repeats, drift):
    dark, task = bench(medium={"flux_e_per_s": 0}), sk.TextTask(manual, window=2, repeats=repeats)

    def acquire(patterns):  # with drift, the level tells how far into its slice a frame was taken
        return dark.acquire(patterns) + drift * np.arange(len(patterns))[:, None, None]

    result = run(task, readout, backend=Plain(dark, acquire), features=512)
    assert result.test_bpc > result.ladder["1-gram"]["test_bpc"] - 0.002
    assert result.frames == repeats * sk.TextTask(manual, window=2).frames


def test_a_noisy_camera_comes_close_to_ideal_optics_live_and_replayed(manual, tmp_path):
    task, backend = sk.TextTask(manual, window=2), bench()
    sk.record(backend, task.patterns(backend), tmp_path / "run.h5")
    with sk.open_backend(tmp_path / "run.h5") as replay:
        results = [run(task, backend=source) for source in (backend, replay)]
    for result in results:
        assert result.test_bpc == pytest.approx(result.ladder["3-gram"]["test_bpc"], abs=0.03)
        assert (result.exposures_s, result.config["setup"]["camera"]["bit_depth"]) == ([1e-3], 12)


def test_the_test_slice_has_no_say_in_the_fit(manual):
    scrambled, start = manual.copy(), sk.TextTask(manual).spans["test"][0]
    scrambled[start:] = np.random.default_rng(0).permutation(manual[start:])
    one, other = (run(sk.TextTask(symbols), "ridge", features=256) for symbols in (manual, scrambled))
    assert (one.alpha, one.temperature, one.val_bpc) == (other.alpha, other.temperature, other.val_bpc)
    assert other.test_bpc > one.test_bpc + 1


def test_spilling_to_disk_and_streaming_validation_score_the_same(manual, monkeypatch):
    task = sk.TextTask(manual)
    held = run(task, features=64)
    monkeypatch.setattr("readout.scratch._MEMORY_BYTES", 0)
    monkeypatch.setattr(scoring, "_TUNING_VALUES", 64 * 1000)
    monkeypatch.setattr("specklekit.learning.model.optics.block_rows", lambda *sizes: 500)
    assert run(task, features=64).val_bpc == pytest.approx(held.val_bpc, abs=0.003)


def test_a_symbol_that_training_never_saw_costs_a_finite_number_of_bits():
    result = run(sk.TextTask(sk.to_symbols("the cat sat " * 90 + "quiz " * 20)), features=32)
    assert result.converged
    assert 1 < result.test_bpc < 20


def test_the_tuned_encoding_reaches_2_50_with_27675_parameters(text8):
    task = sk.TextTask(text8, window=4)
    result = run(task, root=True, dimming=0.65, word_dimming=0.25)
    assert result.trainable_parameters == 27_675
    assert max(result.val_bpc, result.test_bpc) <= 2.50


def test_tuning_gains_on_unseen_text_holds_what_is_fixed_and_never_reads_the_test_slice(manual):
    task = sk.TextTask(manual)
    plain, task.slices[2], test = run(task, features=64), None, task.slices[2]
    found = sk.tune_text(task, features=64, window=3, depth=1)
    assert {(trial["window"], trial["depth"]) for trial in found.trials} == {(3, 1)}
    task.slices[2] = test
    assert run(task, features=64, **found.settings).test_bpc < plain.test_bpc - 0.1


def test_a_reservoir_is_scored_on_the_same_characters_and_cannot_see_ahead(manual):
    task = sk.TextTask(manual)
    memoryless = task.run(sk.EchoStateNetwork(40, 27, spectral_radius=0))
    assert memoryless.test_bpc == pytest.approx(memoryless.ladder["2-gram"]["test_bpc"], abs=0.005)
    assert memoryless.trainable_parameters == 41 * 27
    assert task.run(sk.EchoStateNetwork(150, 27)).test_bpc < memoryless.test_bpc - 0.3


def test_text_in_another_alphabet_is_refused_and_a_quotation_in_one_is_not():
    with pytest.raises(ValueError, match="not in the Latin alphabet"):
        sk.to_symbols("В 1812 году было 25 домов. " * 50)  # noqa: RUF001
    assert spelled(sk.to_symbols("The Greeks called the light φῶς")) == "the greeks called the light "


def test_a_file_reads_alike_however_it_falls_into_pieces(tmp_path, monkeypatch):
    text = "  Élan,,  e\N{COMBINING ACUTE ACCENT}t 19 —  œuvre. " * 20
    (tmp_path / "text").write_text(text, encoding="utf-8-sig")
    for size in (1, 2, 3, 7):
        monkeypatch.setattr("specklekit.io.corpus._PIECE_BYTES", size)
        np.testing.assert_array_equal(sk.read_corpus(tmp_path / "text"), sk.to_symbols(text))
