from importlib import import_module

import pytest

from benchmarks.__main__ import ON_REQUEST, WITH_DATA, WITHOUT_DATA


@pytest.mark.parametrize("name", WITH_DATA + WITHOUT_DATA + ON_REQUEST)
def test_every_listed_benchmark_imports_and_has_its_entry_point(name):
    assert callable(import_module(f"benchmarks.{name}").run_benchmark)
