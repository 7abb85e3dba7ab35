import errno
import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tadkit.errors import TadkitError
from tadkit.video.cache import ExtractedVideo, FeatureCache, cache_key

KEYS = [cache_key({"video": n}) for n in range(8)]
VIDEOS = [ExtractedVideo(np.full((25, 10), n, np.float32), n + 0.5) for n in range(8)]  # 1,000 bytes of values


@pytest.fixture
def cache(tmp_path):
    """With room for three."""
    return FeatureCache(tmp_path / "cache", 3500)


def held(cache):
    hits = {n: video for n, key in enumerate(KEYS) if (video := cache.get(key))}
    for n, video in hits.items():
        assert video.duration == VIDEOS[n].duration and np.array_equal(video.features, VIDEOS[n].features)
    return list(hits)


def test_the_least_recently_used_goes_and_other_files_stay(cache):
    for n in range(3):
        cache.put(KEYS[n], VIDEOS[n])
        os.utime(next(cache.folder.glob(f"{KEYS[n]}*")), (n, n))
    (cache.folder / "mine.npy").write_bytes(bytes(9000))
    cache.get(KEYS[0])
    cache.put(KEYS[3], VIDEOS[3])
    cache.put(KEYS[4], ExtractedVideo(np.zeros((100, 10), np.float32), 1))  # too large, so nothing makes room for it
    assert held(cache) == [0, 2, 3] and (cache.folder / "mine.npy").exists()


@pytest.mark.parametrize("place", [0, 8, 20, 24, 500])
def test_a_damaged_entry_is_a_miss(cache, place):
    cache.put(KEYS[1], VIDEOS[1])
    (entry,) = cache.folder.iterdir()
    whole = entry.read_bytes()
    for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
        entry.write_bytes(damaged)
        assert held(cache) == []
    cache.put(KEYS[1], VIDEOS[1])
    assert held(cache) == [1]


def test_parallel_users_get_only_whole_entries(cache):
    def work(n):
        cache.put(KEYS[n % 8], VIDEOS[n % 8])
        return held(cache)

    with ThreadPoolExecutor(4) as pool:
        assert any(list(pool.map(work, range(32))))
    assert 0 < sum(file.stat().st_size for file in cache.folder.iterdir()) <= cache.max_bytes


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_keeps_its_hits(cache, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    cache.put(KEYS[0], VIDEOS[0])
    monkeypatch.setattr(os, "fsync", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    cache.put(KEYS[1], VIDEOS[1])
    assert held(cache) == [0] and len(list(cache.folder.iterdir())) == 1


def test_the_last_gigabyte_of_a_disk_is_left_free(cache, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10**9))
    cache.put(KEYS[0], VIDEOS[0])
    assert held(cache) == []


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_folder_that_others_can_reach_is_not_used(cache):
    cache.put(KEYS[0], VIDEOS[0])
    assert cache.folder.stat().st_mode & 0o777 == 0o700
    cache.folder.chmod(0o777)
    cache.put(KEYS[1], VIDEOS[1])
    assert held(cache) == [] and len(list(cache.folder.iterdir())) == 1


def test_its_place_and_size(tmp_path, monkeypatch):
    monkeypatch.delenv("TADKIT_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("TADKIT_CACHE_GB", "0.5")
    cache = FeatureCache.from_environment()
    assert (cache.folder.parent, cache.max_bytes) == (tmp_path / "tadkit", 500_000_000)
    for size in ("2GB", "-1", "nan", "inf"):
        monkeypatch.setenv("TADKIT_CACHE_GB", size)
        with pytest.raises(TadkitError, match="number of gigabytes"):
            FeatureCache.from_environment()
