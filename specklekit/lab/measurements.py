"""What each of the three buttons runs. All take their frames at the page's exposure."""

from calibration.diagnosis import diagnose
from calibration.focus import measure_focus
from calibration.matrix import measure_matrix
from calibration.report import NotApplicable
from calibration.shots import Progress
from specklekit.checks import check_named
from specklekit.checks.record import Inspection
from specklekit.lab.feeds import BenchFeed, Feed
from specklekit.lab.results import in_words
from specklekit.lab.state import Measurement, Pattern, Result


def run_measurement(measurement: Measurement, feed: Feed, progress: Progress) -> Result:
    """``progress`` takes a line of text, and raises if the user has cancelled."""
    if measurement is Measurement.DIAGNOSIS:
        return _diagnose(feed)
    if measurement is Measurement.GATE:
        return _gate(feed, progress)
    if isinstance(feed, BenchFeed):
        return _focus(feed, progress)
    raise NotApplicable("a recording cannot show a focus")


def _diagnose(feed: Feed) -> Result:
    exposure_s = feed.choices.exposure_s(Pattern.FIXED) if isinstance(feed, BenchFeed) else None
    diagnosis = diagnose(feed.bench, exposure_s)
    feed.ceiling = diagnosis.ceiling
    return in_words(diagnosis, diagnosis.exposure_s)


def _gate(feed: Feed, progress: Progress) -> Result:
    if isinstance(feed, BenchFeed):
        feed.prepare_for(Pattern.GATE)
    report = check_named("rank").run(Inspection(feed.bench, progress=progress))
    return in_words(report, feed.bench.describe().exposure_s)


def _focus(feed: BenchFeed, progress: Progress) -> Result:
    feed.prepare_for(Pattern.FIXED)
    feed.keep_focus(None)
    matrix = measure_matrix(feed.bench, progress=progress)
    progress("Showing the focus")
    report = measure_focus(feed.bench, matrix)
    progress("")  # the last chance to cancel
    feed.keep_focus(report if report.passed else None)
    return in_words(report, matrix.exposure_s)
