import gc

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLIANT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def leaves_the_device_clean():
    import standin  # Other tests do without a driver.

    standin.synchronize()  # This also keeps the context alive, and with it whatever leaks.
    gc.collect()
    live = "live_allocations", "live_pinned", "live_streams", "live_modules", "live_graphs"
    with standin.counting(*live, "faults") as growth:
        yield
        gc.collect()
    assert growth == dict.fromkeys(growth, 0)
