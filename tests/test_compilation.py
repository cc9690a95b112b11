from numba.core.caching import CacheImpl

from gpmpc.compilation import cached_njit


def double(value):
    return 2 * value


def test_loop_is_cached_where_it_can_be_and_still_compiles_where_not(monkeypatch):
    assert cached_njit()(double).stats.cache_path
    # As when neither the package's folder nor the user's home can be written.
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert cached_njit()(double)(2) == 4
