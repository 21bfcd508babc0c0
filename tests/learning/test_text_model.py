"""Saved text models, and the trained encoding."""

import json

import numpy as np
import pytest
from support import Plain, bench

import specklekit as sk
from specklekit.io.corpus import python_manual, to_text


@pytest.fixture(scope="module")
def manual():
    return python_manual()


@pytest.fixture(scope="module")
def train_text():
    pytest.importorskip("torch", reason="needs the extra torch").set_num_threads(1)
    return pytest.importorskip("specklekit.torch").train_text


class Physical(Plain):
    """Its exposure can be set, but its optics have to be measured."""

    exposure_range_s = (1e-6, 1.0)

    def __init__(self, like):
        super().__init__(like, lambda patterns: sk.Bench(like).acquire(patterns, self.exposure_s))
        self.exposure_s = None


def reloaded(model, tmp_path):
    sk.save_text_model(model, tmp_path / "text.h5")
    return sk.load_text_model(tmp_path / "text.h5")


def scored_part(task, symbols):
    """The test slice, from where a model has its window full at the first character that the task scores."""
    start, stop = task.spans["test"]
    return symbols[start + max(0, 4 - task.window) : stop]


@pytest.mark.parametrize(
    ("stack", "tolerance"),
    [({"depth": 2}, 1e-4), ({"root": True, "dimming": 0.6, "word_dimming": 0.3}, 1e-4), ({"backend": bench()}, 0.02)],
)
def test_a_saved_model_scores_the_test_slice_as_the_run_did(manual, tmp_path, stack, tolerance):
    task = sk.TextTask(manual, window=2)
    result = task.run(task.stack(features=256, **stack))
    assert reloaded(result.model, tmp_path).score(scored_part(task, manual)) == pytest.approx(
        result.test_bpc, abs=tolerance
    )


def test_a_model_of_a_physical_bench_needs_that_bench(manual, tmp_path):
    task = sk.TextTask(manual, window=2)
    model = reloaded(task.run(task.stack(Plain(bench()), features=256)).model, tmp_path)
    assert len(model.generate(20, backend=Plain(bench()))) == 20
    with pytest.raises(ValueError, match="give its set-up"):
        model.generate(20)
    with pytest.raises(ValueError, match="medium has changed"):
        model.score("the same words", Plain(bench(seed=1)))


def test_generated_text_follows_the_models_probabilities():
    draws = np.random.default_rng(0).choice(["xa ", "xb "], 3000, p=[0.8, 0.2])
    task = sk.TextTask(sk.to_symbols("".join(draws)), window=1)
    model = task.run(task.stack(features=32)).model
    written = model.generate(3000, seed=1)
    assert written.count("xa ") / written.count("x") == pytest.approx(0.8, abs=0.05)
    assert model.generate(6, prompt="X", temperature=0) == "a xa x"
    assert written[:50] == model.generate(50, seed=1) != model.generate(50, seed=2)


def test_the_commands_save_score_and_generate(manual, cli, tmp_path):
    (tmp_path / "manual.txt").write_text(to_text(manual[:30_000]))
    fitted = json.loads(cli("text", "manual.txt", "--features", 64, "--save", "text.h5", "--json").stdout)
    scored = json.loads(cli("score", "text.h5", "manual.txt", "--json").stdout)
    assert scored["bpc"] == pytest.approx(fitted["test_bpc"], abs=0.2)
    assert len(cli("generate", "text.h5", "--prompt", "The ", "--length", 40).stdout) == len("The \n") + 40
    assert "is a text model" in cli("predict", "text.h5", "manual.txt", status=2).stderr


def test_a_trained_encoding_counts_its_tables_beats_a_fixed_one_and_is_saved(manual, train_text, tmp_path):
    task = sk.TextTask(manual, window=3)
    result = train_text(task, parameters=6000, steps=200)
    model = reloaded(result.model, tmp_path)
    arrays = model.model.stages[0].code.tables, model.model.readout.weights, model.model.readout.bias
    assert 5900 < result.trainable_parameters == sum(array.size for array in arrays) <= 6000
    assert result.test_bpc < task.run(task.stack(features=6000 // 27 - 1)).test_bpc - 0.1
    assert result.ladder["plain network"]["test_bpc"] < result.ladder["3-gram"]["test_bpc"]
    assert model.score(scored_part(task, manual)) == pytest.approx(result.test_bpc, abs=1e-3)


def test_no_step_of_the_optimiser_is_larger_than_its_rate(train_text):
    import torch

    from specklekit.torch.soap import Soap

    generator = torch.Generator().manual_seed(0)
    matrix = torch.zeros(30, 20)
    optimiser = Soap([matrix], weight_decay=0)
    for step in range(90):
        before = matrix.clone()
        reached = torch.rand(30, 1, generator=generator) < 0.1  # as when few rows of a table are looked up
        matrix.grad = reached * torch.randn(30, 20, generator=generator) * (torch.arange(20) < 2 + step // 5)
        optimiser.step(0.05)
        assert (matrix - before).square().mean().sqrt() <= 0.0501


@pytest.mark.parametrize("modulation", ["amplitude", "phase"])
@pytest.mark.parametrize("wrap", [lambda backend: backend, Physical], ids=["simulator", "measured"])
def test_a_trained_encoding_holds_through_a_noisy_bench(manual, train_text, modulation, wrap):
    slm = {"shape": [8, 8], "modulation": modulation, "levels": 256}
    backend = bench(slm=slm, camera={"shape": [12, 12], "bit_depth": 8, "exposure_s": None})
    result = train_text(sk.TextTask(manual, window=3), wrap(backend), parameters=6000, steps=150)
    assert result.test_bpc < result.ladder["3-gram"]["test_bpc"] - 0.05


def test_training_refuses_a_binary_slm_and_a_dark_bench(manual, train_text):
    task = sk.TextTask(manual, window=2)
    with pytest.raises(ValueError, match="grey levels"):
        train_text(task, bench())
    with pytest.raises(ValueError, match="no light"):
        train_text(task, bench(slm={"modulation": "phase"}, medium={"flux_e_per_s": 0}))
