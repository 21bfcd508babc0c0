import pytest
from flawed_bench import AdjustableBench, FlawedBench, rig_setup
from support import bench, random_patterns

import specklekit as sk
from calibration.causes import name_of
from calibration.doctor import doctor

SMALL = {"frame_shape": (16, 32)}


def failures(checkup):
    return {finding.name: finding for finding in checkup.findings if not finding.passed}


def setting(finding):
    """The key and the value that a remedy asks for."""
    key, value = finding.remedy.split("set camera.")[1].split(",")[0].split(" = ")
    return {key: float(value)}


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, set()),
        ({"camera": {"exposure_s": None}, "slm": {"modulation": "phase"}}, set()),
        ({"camera": {"driver": "ideal"}}, set()),
        ({"camera": {"exposure_s": 0.1}}, {"saturation"}),
        ({"camera": {"exposure_s": 1e-6}}, {"exposure"}),
        ({"medium": {"flicker": 0.2}}, {"stability"}),
        ({"medium": {"flux_e_per_s": 0}}, {"exposure", "stability"}),
    ],
)
def test_the_doctor_on_the_simulator(changes, failed):
    checkup = doctor(bench(**changes))
    assert set(failures(checkup)) == failed
    assert all(finding.remedy for finding in failures(checkup).values())
    assert checkup.passed == (not checkup.causes)


@pytest.mark.parametrize(
    ("flaws", "finding", "first"),
    [
        ({"gamma": 0.45}, "linearity", "not linear"),
        ({"coherence": 0}, "interference", "incoherent"),
        ({"decorrelation_s": 0.5}, "stability", "drift"),
        ({"ghost": 0.2}, "pairing", "lag"),
        ({"beam": 0.8}, "beam", "uneven beam"),
        ({"exposure_ignored": True}, "exposure control", "exposure"),
        ({"segment_e": 0}, "stability", "too dim"),
    ],
)
def test_a_flaw_fails_its_own_finding_and_is_the_first_cause(flaws, finding, first):
    checkup = doctor(AdjustableBench(**SMALL, **flaws))
    assert finding in failures(checkup)
    assert name_of(checkup.causes[0]) == first


def test_clipping_under_the_top_count_is_counted():
    checkup = doctor(FlawedBench(**SMALL, coherence=0, ceiling=4094, segment_e=700))
    (saturation,) = (finding for finding in checkup.findings if finding.name == "saturation")
    assert saturation.value == pytest.approx(0.8, abs=0.1)
    assert not checkup.passed


@pytest.mark.parametrize(
    ("flaws", "camera", "finding"),
    [
        ({"stated_bits": 16}, {}, "ceiling"),
        ({"modulation": "phase", "shortest_exposure_s": 59e-6, "segment_e": 200}, {"black_level": 0}, "black level"),
        ({}, {"exposure_s": 0.05}, "saturation"),
        ({}, {"exposure_s": 2e-6}, "exposure"),
    ],
)
def test_following_the_remedy_mends_a_rig(flaws, camera, finding):
    def examine(**keys):
        with sk.open_backend(rig_setup(FlawedBench(**SMALL, **flaws), camera=camera | keys)) as rig:
            return doctor(sk.Bench(WithoutSelfTest(rig)))

    (failed,) = failures(examine()).values()
    assert failed.name == finding
    assert examine(**setting(failed)).passed


class WithoutSelfTest:
    """A rig, but for the test of its devices, which waits for seconds."""

    def __init__(self, rig):
        vars(self)["rig"] = rig

    def __getattr__(self, name):
        if name == "self_test":
            raise AttributeError(name)
        return getattr(self.rig, name)

    def __setattr__(self, name, value):
        setattr(self.rig, name, value)


def test_the_light_is_judged_for_the_brightest_of_the_given_patterns():
    patterns = random_patterns(2000, lit=0.03)
    assert doctor(AdjustableBench(5e-4, **SMALL), patterns).passed
    patterns[1001:1011] = True
    assert set(failures(doctor(AdjustableBench(5e-4, **SMALL), patterns))) == {"saturation"}
