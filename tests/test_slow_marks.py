from pathlib import Path

import pytest

from tests.conftest import SLOW


@pytest.mark.parametrize("entry", SLOW)
def test_each_slow_entry_names_something_that_exists(entry):
    """A renamed test would otherwise slip back into `make check`."""
    place, _, test = entry.partition("::")
    path = Path(__file__).parent / place
    assert f"def {test}(" in path.read_text(encoding="utf-8") if test else path.exists()
