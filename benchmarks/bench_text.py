"""The logistic readout beside scikit-learn on the same objective, and the commands for text and the studies."""

import time
import warnings
from pathlib import Path

import numpy as np
from measure import TEXT8, Row, best, command, compare, seconds
from sklearn.linear_model import LogisticRegression

import specklekit as sk
from readout.logistic import fit_logistic
from readout.metrics import total_bits
from readout.samples import Samples

ALPHA = 10**-3.5  # what the validation slice chooses


def rows():
    task = sk.TextTask(sk.read_corpus(TEXT8), window=3)
    windows, counts = task.slices[0]
    features = task.stack(features=1024, depth=2).transform(windows)
    train = Samples.of_counts(features, counts)
    mean = np.average(features, axis=0, weights=train.weights)
    scale = np.sqrt(np.average((features - mean) ** 2, axis=0, weights=train.weights))
    standard = ((features - mean) / scale).astype(np.float32)

    def loss(logits, weights):
        return total_bits(logits, counts) * np.log(2) / train.total + ALPHA / 2 * np.sum(weights**2)

    model, ours = fit_logistic(train, [], ALPHA), best(lambda: fit_logistic(train, [], ALPHA), 3)
    row, label = np.nonzero(counts)
    peer, began = LogisticRegression(alpha=ALPHA * train.total, max_iter=5000), time.perf_counter()
    with warnings.catch_warnings(action="error"):
        peer.fit(standard[row], label, sample_weight=counts[row, label])
    theirs = "scikit-learn", time.perf_counter() - began
    result = compare("Logistic fit, L=3, F=1024, 2M characters", ours, theirs, times=25)
    losses = (
        loss(model.logits(features), model.weights * scale[:, None]),
        loss(peer.decision_function(standard), peer.coef_),
    )
    result.ours += f", loss {losses[0]:.5f}"
    result.peer += f", loss {losses[1]:.5f}"
    result.met &= losses[0] <= losses[1]
    yield result

    took = min(command("text", TEXT8, "--depth", 2)[0] for _ in range(3))
    yield Row("`text` at L=3, depth 2, with its search for alpha", seconds(took), target="about 5 s", met=took < 6)
    for readout in ("ridge", "logistic"):
        took, peak = command("text", TEXT8, "--window", 7, "--depth", 2, "--readout", readout)
        yield Row(f"`text` at L=7, depth 2, {readout}", f"{seconds(took)}; {peak:.2f} GB", target="4 GB", met=peak < 4)
    took = command("text", TEXT8, "--trained")[0]
    yield Row("`text --trained`, with its plain network", seconds(took), target="300 s", met=took < 300)
    Path("long.txt").write_bytes((TEXT8.read_bytes() * 8)[: 10**8])
    slices = "--train", "0:200000", "--val", "200000:250000", "--test", "250000:300000"
    took, peak = command("text", "long.txt", *slices)
    yield Row("`text` on a little of 100 MB", f"{seconds(took)}; {peak:.2f} GB", target="0.5 GB", met=peak < 0.5)
    yield Row("`text --tuned`", seconds(command("text", TEXT8, "--tuned")[0]))
    took, peak = command("text", TEXT8, "--window", 4, "--depth", 2, "--features", 16384)
    yield Row("`text` at L=4, depth 2, F=16,384", f"{seconds(took)}; {peak:.2f} GB", target="16 GB", met=peak < 16)
    took = command("reproduce", "funhouse", "--corpus", TEXT8, "--quick")[0]
    yield Row("`reproduce funhouse --quick`", seconds(took), target="about a minute", met=took < 75)
    yield Row("`reproduce feedback`", seconds(command("reproduce", "feedback")[0]))
