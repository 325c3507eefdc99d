import json
import os
from pathlib import Path

import pytest

from riemgmm import Mixture, fit
from tests.mixture.obvious import TYPES, faithful, random_mixture

VERSION_1 = Path(__file__).parent / "data" / "version1.json"


@pytest.mark.parametrize("kind", TYPES)
def test_a_round_trip_is_exact(kind, tmp_path):
    mixture = fit(faithful(), 3, covariance_type=kind, rng=0).mixture
    mixture.save(tmp_path / "model")
    loaded = Mixture.load(tmp_path / "model")
    assert loaded == mixture
    assert (loaded.logpdf(faithful()) == mixture.logpdf(faithful())).all()


def test_version_1_opens():
    parameters = [0.25, 0.75], [[0.1, -2], [3, 1e-7]], [[[2, 0.5], [0.5, 1]]] * 2
    assert Mixture.load(VERSION_1) == Mixture(*parameters, "tied", ["length", "größe"])


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model.json"
    random_mixture(2, 2).save(path)
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        random_mixture(3, 3).save(path)
    assert Mixture.load(path) == random_mixture(2, 2)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-20], "cut short"),
        (lambda text: b"\x80\x04K\x01.", "not a file from Mixture.save"),
        (lambda text: b"[1, 2]", "not a file from Mixture.save"),
        (lambda text: text.replace(b'"version": 1', b'"version": 3'), "Upgrade"),
        (lambda text: text.replace(b'"means"', b'"centres"'), "damaged"),
        (lambda text: text.replace(b"0.75", b"0.95"), "sum to 1"),
        (lambda text: text.replace(b"[2.0, 0.5]", b"[2.0, 0.1]"), "symmetric"),
    ],
)
def test_a_bad_file_is_refused_by_name(damage, message, tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(damage(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match=message):
        Mixture.load(path)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("covariances", [[1, 2], [3, 4], [5, 6]], r"shape \(3, 2\) do not suit"),
        ("covariances", [1, 2, 3, 4, 5, 6], "do not suit"),
        ("covariances", [["1", 2, 3], [4, 5, 6]], "must be numbers"),
        ("weights", [True, 0], "must be numbers"),
        ("means", [[10**400, 0, 0], [0, 0, 0]], "too large"),
        ("means", [[0, 0], [0, 0, 0]], "one length"),
        ("column_names", [1, 2, 3], "list of strings"),
        ("column_names", "abc", "list of strings"),
        ("version", True, "format version True"),
        ("scale", 2, "unknown keys"),
    ],
)
def test_a_file_is_read_as_strictly_as_it_is_written(key, value, message, tmp_path):
    path = tmp_path / "model.json"
    random_mixture(2, 3, "diag").save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {key: value}))
    with pytest.raises(ValueError, match=message):
        Mixture.load(path)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        random_mixture(2, 2).save(pipe)
    assert pipe.is_fifo()
