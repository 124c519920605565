import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep tests out of the user's cache, and what is in it out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MTLBOOK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("MTLBOOK_ROOT", raising=False)
        yield os.environ["MTLBOOK_CACHE"]
