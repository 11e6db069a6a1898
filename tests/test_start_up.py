"""What a new process imports, and what the command line keeps between runs."""

import os
import subprocess
import sys

import pytest

import jaxuq as uq
from jaxuq.core.cache import prune
from jaxuq.core.choices import RADIO_METHODS
from jaxuq.radio.methods import METHODS

COMPILE = """
from jaxuq.core.cache import keep_compiled_programs
keep_compiled_programs()
import jax
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append("cache_hits" in event))
jax.jit(lambda x: 2 * x)(1.0)
print(sum(hits))
"""


def python(code, **variables):
    environment = {k: v for k, v in os.environ.items() if "CACHE" not in k} | variables
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=environment, text=True).splitlines()[-1]


def test_help_does_not_import_jax():
    code = "import sys, jaxuq.cli; jaxuq.cli.app(['image', '--help'], standalone_mode=False)"
    assert python(f"{code}; print('jax' in sys.modules, 'numpy' in sys.modules)") == "False False"


def test_a_model_loads_without_the_instruments():
    code = "import sys, jaxuq; jaxuq.pretrained('radio-gan'); print('astropy' in sys.modules)"
    assert python(code) == "False"


def test_every_listed_name_exists():
    assert all(hasattr(uq, name) for name in uq.__all__) and {*RADIO_METHODS} == {*METHODS}


@pytest.mark.skipif(sys.platform != "linux", reason="it moves the cache by Linux's variable")
def test_a_second_run_finds_its_programs_in_a_private_folder(tmp_path):
    python(COMPILE, XDG_CACHE_HOME=str(tmp_path), JAX_ENABLE_COMPILATION_CACHE="false")
    assert not any(tmp_path.iterdir())
    assert [python(COMPILE, XDG_CACHE_HOME=str(tmp_path)) for _ in range(2)] == ["0", "1"]
    assert (tmp_path / "jaxuq").stat().st_mode & 0o077 == 0
    prune(tmp_path / "jaxuq", 0)
    assert not any((tmp_path / "jaxuq").iterdir())
    (tmp_path / "file").touch()
    assert python(COMPILE, XDG_CACHE_HOME=str(tmp_path / "file")) == "0"


def test_only_the_oldest_programs_are_pruned(tmp_path):
    for age, name in enumerate(("jit_new-cache", "jit_old-cache", "notes.txt")):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, 1000 - age))
    prune(tmp_path, 15)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["jit_new-cache", "notes.txt"]
