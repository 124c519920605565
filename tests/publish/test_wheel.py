import zipfile
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def test_a_wheel_holds_the_package_and_the_books_sources(tmp_path):
    wheel = pytest.importorskip("hatchling.builders.wheel")
    (built,) = wheel.WheelBuilder(str(CHECKOUT)).build(
        directory=str(tmp_path), versions=["standard"]
    )
    with zipfile.ZipFile(built) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}

    def files(pattern):
        found = [path.relative_to(CHECKOUT) for path in CHECKOUT.glob(pattern) if path.is_file()]
        return [path.as_posix() for path in found if path.suffix not in (".pyc", ".ipynb")]

    sources = ["_config.yml", "_toc.yml", *files("book/**/*"), *files("data/**/*")]
    needed = {f"mtlbook/_sources/{name}" for name in [*sources, *files("notebooks/*")]}
    assert held == needed | {name.removeprefix("lib/") for name in files("lib/mtlbook/**/*")}
