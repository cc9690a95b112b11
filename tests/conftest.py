import os
from pathlib import Path

import pytest


@pytest.fixture
def public_data():
    """The folder of public records, which the project does not ship."""
    folder = os.environ.get("GPMPC_DATA")
    if not folder:
        pytest.skip("GPMPC_DATA does not name a folder of public records")
    return Path(folder)
