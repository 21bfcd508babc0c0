import json

import numpy as np
import pytest

from specklekit.io.corpus import python_manual
from specklekit.studies import funhouse
from specklekit.studies.funhouse_claims import claims
from specklekit.studies.funhouse_report import reproduce_funhouse
from specklekit.studies.points import Point
from specklekit.studies.store import open_store


def test_the_feedback_study_holds_and_its_export_gives_its_scores_again(cli, tmp_path):
    pytest.importorskip("reservoirpy")
    result = json.loads(cli("reproduce", "feedback", "--trials", 2, "--json").stdout)
    assert [claim["holds"] for claim in result["claims"]] == [True] * 10
    with np.load(tmp_path / "feedback" / "export.npz") as stored:
        errors = stored["sine_bank.0.test_predictions"] - stored["sine_bank.0.test_targets"]
        np.testing.assert_allclose(np.square(errors).mean(axis=0)[:-1], result["memory"]["sine bank"][0]["mse"])
        np.testing.assert_array_equal(
            stored["sine_bank.0.test_targets"][:, 3], stored["sine_bank.0.test_inputs"][197:-3]
        )
    assert [run["xor_accuracy"] for run in result["memory"]["delay buffer"]] == [1] * 5
    assert all(result["laser"][name]["test_nrmse"] < 0.4 for name in ("optical", "ReservoirPy"))
    assert (tmp_path / "feedback" / "report.html").read_text("utf-8").count("data:image/png") == 3


def test_the_funhouse_report_says_what_was_found_and_a_second_run_only_reads(tmp_path, monkeypatch):
    corpus = tmp_path / "corpus.txt"
    corpus.write_bytes(np.frombuffer(b" abcdefghijklmnopqrstuvwxyz", np.uint8)[python_manual()].tobytes())
    for name, value in {"_QUICK_CHARACTERS": 600, "RADII": (0.6,), "PHOTONS": (1,), "BITS": (8,)}.items():
        monkeypatch.setattr(funhouse, name, value)
    found = reproduce_funhouse(corpus, tmp_path / "out", seeds=1, quick=True)
    assert [claim.holds for claim in found.claims] == [True] + [None] * 9
    page = found.page.read_text("utf-8")
    assert all(words in page for words in ("cannot judge the claims", "stand in for the study", "2.623", "max-plus"))
    assert "DOES NOT HOLD" not in page
    judged = funhouse.Funhouse(corpus, 1, quick=True)
    with open_store(tmp_path / "out", 1, None, print) as store:
        judged.run(store, wide=False)
    judged.quick = False
    assert False in [claim.holds for claim in claims(judged)]  # judged in earnest, so little text fails the study
    monkeypatch.setattr(Point, "run", None)
    assert reproduce_funhouse(corpus, tmp_path / "out", seeds=1, quick=True).claims == found.claims
