"""Checkpoints beside git with a separate GIT_DIR. Run as `python -m bench.checkpoints`."""

import argparse
import asyncio
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from core.config.schema import Config
from sandbox.checkpoints import scopes
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import Scope
from sandbox.checkpoints.pool import Pool
from sandbox.checkpoints.reading import SETTLE_NS
from sandbox.checkpoints.spans import About, Hold, Work

MB = 2**20
LIMITS = scopes.limits_for(Config())._replace(max_file_bytes=2**40)


def make_project(root: Path, files: int, megabytes: float) -> list[Path]:
    """Ten files a folder, all different, with sizes spread as in a source tree."""
    chance = random.Random(1)
    weights = [chance.lognormvariate(0, 1.5) for _ in range(files)]
    scale, paths = megabytes * MB / sum(weights), []
    for number, weight in enumerate(weights):
        path = root / f"p{number // 1000}/m{number // 10}/file{number}.txt"
        if number % 10 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(chance.randbytes(int(weight * scale / 2) + 4).hex())
        paths.append(path)
    time.sleep(SETTLE_NS / 1e9)  # Both tools read again what was written a moment ago.
    return paths


def git_checkpoint(store: Path, root: Path) -> float:
    env = {"PATH": os.environ["PATH"], "GIT_DIR": str(store), "GIT_WORK_TREE": str(root)}
    if not store.exists():
        subprocess.run(["git", "init", "-q"], env=env, check=True)
    start = time.perf_counter()
    for words in (["add", "--all", "--force"], ["write-tree"]):
        subprocess.run(["git", *words], env=env, cwd=root, check=True, capture_output=True)
    return time.perf_counter() - start


def size_of(folder: Path) -> float:
    return sum(path.stat().st_blocks for path in folder.rglob("*")) * 512 / MB


async def timed(pool: Pool, scope: Scope) -> tuple[float, float]:
    """As the gateway takes one. Returns its time, and the event loop's longest delay."""
    start, delay = time.perf_counter(), 0.0
    call = asyncio.create_task(pool.call(LIMITS, Engine.checkpoint, scope))
    while not call.done():
        before = time.perf_counter()
        await asyncio.wait([call], timeout=0.01)
        delay = max(delay, time.perf_counter() - before - 0.01)
    await call
    return time.perf_counter() - start, delay


def worker_peak(pool: Pool) -> float:
    (worker,) = pool._all
    lines = Path(f"/proc/{worker.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


async def compare(folder: Path, files: int, megabytes: float, firsts: int, rounds: int) -> None:
    """The two take turns throughout, so that a busy moment affects both alike."""
    root = folder / "work"
    paths, scope = make_project(root, files, megabytes), Scope(str(root), (str(root),))
    ours, gits, delays = [], [], []
    for number in range(firsts):
        store, git = folder / f"store{number}", folder / f"git{number}"
        pool = Pool(str(store))
        seconds, delay = await timed(pool, scope)
        ours.append(seconds)
        delays.append(delay)
        gits.append(git_checkpoint(git, root))
        if number < firsts - 1:
            await pool.close()
    first, first_git, delay = statistics.median(ours), statistics.median(gits), max(delays)
    hold = Hold(str(store), About("bench"), Work.COMMAND)
    await pool.call(LIMITS, Engine.checkpoint, scope, [hold.span])
    size, ours, gits = size_of(store), [], []
    for number in range(rounds):
        for path in random.Random(number).sample(paths, 3):
            with path.open("a") as file:
                file.write("one more line\n")
        ours.append((await timed(pool, scope))[0])
        gits.append(git_checkpoint(git, root))
    hold.release()
    next_, next_git = statistics.median(ours) * 1000, statistics.median(gits) * 1000
    print(
        f"{files:,} files, {megabytes:g} MB\n"
        f"  first              {first:8.2f} s    git {first_git:8.2f} s\n"
        f"  3 files changed    {next_:8.1f} ms   git {next_git:8.1f} ms   x{next_ / next_git:.2f}\n"
        f"  store              {size:8.1f} MB   git {size_of(git):8.1f} MB   "
        f"then {(size_of(store) - size) / rounds * 1024:.0f} KB a checkpoint\n"
        f"  worker's memory    {worker_peak(pool):8.1f} MB   loop's delay {delay * 1000:.1f} ms",
        flush=True,
    )
    await pool.close()


async def one_file(folder: Path, megabytes: int) -> None:
    (root := folder / "work").mkdir()
    with (root / "big").open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(MB))
    pool = Pool(str(folder / "store"))
    await timed(pool, Scope(str(root), (str(root),)))
    print(f"one file of {megabytes:,} MB: worker's memory {worker_peak(pool):.1f} MB")
    await pool.close()


async def disk_taken(folder: Path) -> None:
    """For an otherwise quiet file system, named by TMPDIR: XFS and Btrfs have reflinks."""
    make_project(root := folder / "work", 100, 200)
    os.sync()
    pool, free = Pool(str(folder / "store")), shutil.disk_usage(folder).free
    await timed(pool, Scope(str(root), (str(root),)))
    await pool.close()
    taken = (free - shutil.disk_usage(folder).free) / MB
    print(f"100 files, 200 MB: the first checkpoint took {taken:.1f} MB of the disk")


def backup(folder: Path, *words: str) -> float:
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "RESTIC_PASSWORD": "benchmark"}
    start = time.perf_counter()
    subprocess.run(words, env=env, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


async def backup_programs(folder: Path, files: int, megabytes: float) -> None:
    """Needs restic and borg."""
    make_project(root := folder / "work", files, megabytes)
    backup(folder, "restic", "-r", "restic", "init")
    backup(folder, "borg", "init", "--encryption=none", "borg")
    pool, scope, rounds = Pool(str(folder / "store")), Scope(str(root), (str(root),)), []
    for number in range(4):
        ours = (await timed(pool, scope))[0]
        restic = backup(folder, "restic", "-r", "restic", "backup", "work")
        rounds.append((ours, restic, backup(folder, "borg", "create", f"borg::{number}", "work")))
    await pool.close()
    medians = [statistics.median(each) * 1000 for each in zip(*rounds[1:], strict=True)]
    line = "{:,} files, nothing changed: {:,.1f} ms   restic {:,.0f} ms   borg {:,.0f} ms"
    print(line.format(files, *medians), flush=True)


def main() -> None:
    cases = {
        "small": [lambda folder: compare(folder, 100, 1.5, 5, 41)],
        "project": [lambda folder: compare(folder, 40_000, 600, 3, 15)],
        "tenfold": [lambda folder: compare(folder, 400_000, 600, 2, 7)],
        "memory": [lambda folder: one_file(folder, 50), lambda folder: one_file(folder, 1000)],
    }
    usual = list(cases)
    cases["reflinks"] = [disk_taken]
    cases["engines"] = [
        lambda folder: backup_programs(folder, 100, 1.5),
        lambda folder: backup_programs(folder, 40_000, 600),
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default, the first 4")
    for name in parser.parse_args().cases or usual:
        for case in cases[name]:
            with tempfile.TemporaryDirectory() as folder:
                asyncio.run(case(Path(folder).resolve()))


if __name__ == "__main__":
    main()
