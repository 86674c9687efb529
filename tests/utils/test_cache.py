import numpy as np
import pytest
import xxhash

import cascnet
from cascnet.utils import cache


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    directory = tmp_path / "cache"
    monkeypatch.setenv("CASCNET_CACHE", str(directory))
    return directory


def test_cache_hit_restores_values_without_recomputing(cache_directory):
    values = {"numbers": np.arange(3.0), "names": np.array(["é", "007"], object), "end": None}
    cache.load_or_compute(("key",), lambda: values)
    np.testing.assert_equal(cache.load_or_compute(("key",), pytest.fail), values)
    assert cache_directory.stat().st_mode & 0o077 == 0


def test_corrupt_entry_is_recomputed(cache_directory):
    cache.load_or_compute(("key",), lambda: {"value": np.arange(100)})
    (entry_path,) = cache_directory.iterdir()
    entry_path.write_bytes(entry_path.read_bytes()[:200])
    assert cache.load_or_compute(("key",), lambda: {"value": 1}) == {"value": 1}


def test_parsed_file_is_keyed_by_content_and_options(cache_directory, tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("cascade,time\n1,0\n1,5\n")
    assert cascnet.read(path).fingerprint == cascnet.read(path).fingerprint
    assert cascnet.read(path, time_unit="min").delay.tolist() == [0, 300]
    path.write_text("cascade,time\n1,0\n1,6\n")
    assert cascnet.read(path).delay.tolist() == [0, 6]
    assert len(list(cache_directory.iterdir())) == 3


def test_eviction_deletes_old_entries_and_keeps_unrelated_files(cache_directory, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 12_000)
    cache_directory.mkdir()
    unrelated_path = cache_directory / "unrelated.npz"
    unrelated_path.write_bytes(bytes(50_000))
    for key in range(3):
        cache.load_or_compute((key,), lambda: {"value": np.zeros(1000)})
    assert len(list(cache_directory.iterdir())) == 2
    assert unrelated_path.exists()


def test_unwritable_cache_logs_warning_and_returns_result(cache_directory, messages):
    cache_directory.write_text("This file prevents the creation of the directory.")
    assert cache.load_or_compute(("key",), lambda: {"value": 1}) == {"value": 1}
    assert "without the cache" in messages.text


def test_editing_any_source_file_invalidates_entries(cache_directory, tmp_path, monkeypatch):
    source_path = tmp_path / "package" / "models" / "neural" / "model.py"
    source_path.parent.mkdir(parents=True)
    monkeypatch.setattr(cache, "_PACKAGE_DIRECTORY", tmp_path / "package")
    # The digest is memoized because a running process never reloads its source.
    monkeypatch.setattr(cache, "_compute_code_digest", cache._compute_code_digest.__wrapped__)
    source_path.write_text("VERSION = 1")
    cache.load_or_compute(("key",), lambda: {"version": 1})
    source_path.write_text("VERSION = 2")
    assert cache.load_or_compute(("key",), lambda: {"version": 2}) == {"version": 2}


def test_file_digest_equals_xxh3_128_of_content(tmp_path):
    content = np.random.default_rng(0).bytes(2**20 + 1)
    path = tmp_path / "data.bin"
    path.write_bytes(content)
    assert cache.compute_file_digest(path) == xxhash.xxh3_128_hexdigest(content)
