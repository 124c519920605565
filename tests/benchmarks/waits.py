"""The waits that a reader meets, beside those of the release: CPU seconds, from empty caches.

    pip install seaborn  # the release needs it
    python tests/benchmarks/waits.py [build] [study] [photos FOLDER]

Both versions run in this environment, one after the other, with their modules already compiled.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RELEASE = "a7c6ec6"
CHECKOUT = Path(__file__).parents[2]
PHOTOS = 400


def seconds(root, scratch, *words):
    """The CPU time of a command and of all its processes, and its time on the clock."""

    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime, time.monotonic()

    environment = {**os.environ, "PYTHONPATH": str(root / "lib"), "MTLBOOK_CACHE": str(scratch)}
    before = used()
    command = [sys.executable, "-m", "mtlbook.cli", *map(str, words)]
    subprocess.run(command, cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)
    return [b - a for a, b in zip(before, used(), strict=True)]


def build(root, scratch):
    for name in ("cold build", "unchanged rebuild"):
        yield name, seconds(root, scratch / "cache", "build", "--out", scratch / "book")


def study(root, scratch):
    from sklearn.datasets import load_digits

    table = load_digits(as_frame=True).frame
    digit = table.pop("target")
    table.assign(odd=digit % 2, large=digit // 5).to_csv(scratch / "digits.csv", index=False)
    words = scratch / "digits.csv", "--tasks", "odd", "large", "--out", scratch / "digits"
    yield "small study", seconds(root, scratch / "study-cache", "study", *words)


def photos(folder, scratch):
    """Our whole way from files to features, beside the network alone on a batch that is ready."""
    os.environ["MTLBOOK_CACHE"] = str(scratch)
    import torch

    from mtlbook import datasets, networks
    from mtlbook.datasets._images._lookup import inspect_images
    from mtlbook.networks._backbones._hub_vision import hub_vision
    from mtlbook.networks._backbones._resnet import resnet

    torch.set_num_threads(1)
    paths = sorted(Path(folder).rglob("*.jpg"))
    for k, (name, make) in enumerate(
        {"resnet18": resnet, "facebook/dinov2-small": hub_vision}.items()
    ):
        recipe = networks.Recipe(backbone=name, frozen=True, image_size=(224, 224))
        network = make(recipe, (3, 224, 224), True).to(memory_format=torch.channels_last)
        batch = torch.zeros(16, 3, 224, 224, dtype=torch.uint8).random_()
        with torch.no_grad():
            network.eval().stage_outputs(batch)  # the first pass is slower, and would flatter us
            start = time.process_time()
            for _ in range(PHOTOS // 16):
                network.stage_outputs(batch)
        bare, own = time.process_time() - start, paths[k * PHOTOS :][:PHOTOS]
        start = time.process_time()
        inspect_images(own)
        networks.embed(datasets.ImageFiles(tuple(own)), name, device="cpu")
        ours = time.process_time() - start
        print(f"{name}: {ours:.1f} s, and {bare:.1f} s bare: {bare / ours:.0%} of its speed")


def main(scratch, arguments):
    release = scratch / "release"
    release.mkdir()
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE])
    subprocess.run(["tar", "-xC", release], input=archive, check=True)
    for root in (release, CHECKOUT):
        subprocess.run([sys.executable, "-m", "compileall", "-q", root / "lib"], check=True)
    for work in (each for each in (study, build) if each.__name__ in arguments):
        then, now = (
            dict(work(root, Path(tempfile.mkdtemp(dir=scratch)))) for root in (release, CHECKOUT)
        )
        for name, (cpu, clock) in now.items():
            print(
                f"{name}: {cpu:.1f} s ({clock:.0f} on the clock); release {then[name][0]:.1f} s "
                f"({then[name][1]:.0f}): {then[name][0] / cpu:.2f} times",
                flush=True,
            )
    if "photos" in arguments:
        photos(arguments[-1], scratch / "photos")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:] or ["study", "build"])
