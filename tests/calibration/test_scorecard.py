import dataclasses

import pytest

from calibration.diagnosis import examine
from calibration.diagnosis.verdict import UNTESTED
from specklekit.studies.scorecard import Scorecard, card, judge, run_scorecard
from specklekit.studies.scorecard.cases import all_cases
from specklekit.studies.scorecard.flaws import FLAWS
from specklekit.studies.scorecard.judge import Outcome

CASES = {case.name: case for case in all_cases(0)}


def card_of(name):
    return Scorecard(((CASES[name], judge.judge(CASES[name])),))


def test_a_seeded_sample_has_no_false_pass_no_wrong_figure_and_no_false_alarm():
    summary = run_scorecard(sample=36, seed=3).summary()
    assert all(summary["benches"].values())
    assert (summary["false_passes"], summary["wrong_figures"], summary["false_alarms"]) == ([], [], [])
    assert summary["passed"], summary["wrong_causes"]


def test_every_flaw_is_tried_at_three_strengths_on_each_slm_that_can_have_it():
    singles = [case for case in CASES.values() if case.kind == "single"]
    assert len(singles) == 3 * sum(len(flaw.modulations) for flaw in FLAWS)
    assert sum(case.kind == "healthy" for case in all_cases(0)) == 200


def test_it_notices_a_diagnosis_that_is_blind_to_a_flaw(monkeypatch):
    name = "single binary gamma=0.9 seed=0"
    assert card_of(name).passed
    for test in ("linear", "power_law"):
        monkeypatch.setattr(examine, test, lambda *arguments: UNTESTED)
    blind = card_of(name)
    assert f"{name}: rank" in blind.false_passes
    assert not blind.passed


def test_it_notices_a_wrong_figure(monkeypatch):
    measure = judge.measure_camera

    def a_tenth_too_high(*arguments, **options):
        report = measure(*arguments, **options)
        return dataclasses.replace(report, gain_counts_per_e=1.1 * report.gain_counts_per_e)

    monkeypatch.setattr(judge, "measure_camera", a_tenth_too_high)
    (wrong,) = card_of("single binary flicker=0.02 seed=0").wrong_figures
    assert "camera: gain is" in wrong


def test_wrong_causes_and_false_alarms_are_counted():
    dim = [Outcome("rank", "too dim: little light; add some")]
    misnamed = Scorecard(((CASES["single phase ghost=1 seed=0"], dim),))
    assert (misnamed.right_causes, misnamed.passed, misnamed.table()[1][3]) == (0, False, "1?")
    healthy = [case for case in CASES.values() if case.kind == "healthy"]
    assert not Scorecard(tuple((case, dim) for case in healthy[:2])).passed


def test_results_are_kept_and_not_made_again(tmp_path, monkeypatch):
    first = run_scorecard(sample=2, out=tmp_path)
    monkeypatch.setattr(card, "judge", None)
    assert run_scorecard(sample=2, out=tmp_path) == first
    next(tmp_path.glob("*.json")).write_text("{}")
    with pytest.raises(ValueError, match="not a result"):
        run_scorecard(sample=2, out=tmp_path)
