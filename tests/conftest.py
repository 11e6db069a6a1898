import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

# The tests mostly compile, and fewer passes save a fifth of that.
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_backend_optimization_level=1"
jax.config.update("jax_num_cpu_devices", 2)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the whole contract and slow tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "full: runs only with --full")
    config.addinivalue_line("markers", "slow: likewise, and CI runs it")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        is_long = lambda item: any(map(item.get_closest_marker, ("full", "slow")))
        config.hook.pytest_deselected(items=[*filter(is_long, items)])
        items[:] = [item for item in items if not is_long(item)]


@pytest.fixture(scope="session", autouse=True)
def compiled_programs(tmp_path_factory):
    """Workers share them, and the commands under test leave the user's own cache alone."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "programs"
    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def data():
    """The folder of public data that docs/benchmarks.md lists."""
    if not os.environ.get("JAXUQ_DATA"):
        pytest.skip("JAXUQ_DATA is not set")
    return Path(os.environ["JAXUQ_DATA"])
