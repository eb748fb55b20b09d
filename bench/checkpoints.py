"""Checkpoints beside git with a separate GIT_DIR. Run as `python -m bench.checkpoints`."""

import argparse
import asyncio
import os
import random
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from core.config.schema import Config
from sandbox.checkpoints import scopes
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import Scope
from sandbox.checkpoints.pool import Pool
from sandbox.checkpoints.reading import SETTLE_NS
from sandbox.checkpoints.spans import About, Hold, Work

MB = 2**20
LIMITS = scopes.limits_for(Config())._replace(max_file_bytes=2**40)


class Cost(NamedTuple):
    """In seconds. Other work on the machine hardly changes the processor's time."""

    clock: float
    processor: float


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


def children_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(*commands: list[str], env: dict[str, str], cwd: Path) -> Cost:
    start, used = time.perf_counter(), children_time()
    for words in commands:
        subprocess.run(words, env=env, cwd=cwd, check=True, capture_output=True)
    return Cost(time.perf_counter() - start, children_time() - used)


def git_checkpoint(store: Path, root: Path) -> Cost:
    env = {"PATH": os.environ["PATH"], "GIT_DIR": str(store), "GIT_WORK_TREE": str(root)}
    if not store.exists():
        subprocess.run(["git", "init", "-q"], env=env, check=True)
    return run(["git", "add", "--all", "--force"], ["git", "write-tree"], env=env, cwd=root)


def size_of(folder: Path) -> float:
    return sum(path.stat().st_blocks for path in folder.rglob("*")) * 512 / MB


def workers_time(pool: Pool) -> float:
    counts = (Path(f"/proc/{worker.pid}/schedstat").read_text() for worker in pool._all)
    return sum(int(each.split()[0]) for each in counts) / 1e9


async def timed(pool: Pool, scope: Scope) -> tuple[Cost, float]:
    """As the gateway takes one. Returns its cost, and the event loop's longest delay."""
    used = workers_time(pool)
    start, delay = time.perf_counter(), 0.0
    call = asyncio.create_task(pool.call(LIMITS, Engine.checkpoint, scope))
    while not call.done():
        before = time.perf_counter()
        await asyncio.wait([call], timeout=0.01)
        delay = max(delay, time.perf_counter() - before - 0.01)
    await call
    return Cost(time.perf_counter() - start, workers_time(pool) - used), delay


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def beside_git(name: str, ours: list[Cost], gits: list[Cost]) -> str:
    return "\n".join(
        f"  {name + ', ' + how:27}{own * 1000:10,.1f} ms   git {git * 1000:10,.1f} ms"
        f"   x{own / git:.2f}"
        for how, own, git in zip(Cost._fields, median(ours), median(gits), strict=True)
    )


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
        cost, delay = await timed(pool, scope)
        ours.append(cost)
        delays.append(delay)
        gits.append(git_checkpoint(git, root))
        if number < firsts - 1:
            await pool.close()
    print(f"{files:,} files, {megabytes:g} MB", beside_git("first", ours, gits), sep="\n")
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
    print(
        f"{beside_git('3 files changed', ours, gits)}\n"
        f"  store {size:,.1f} MB, git {size_of(git):,.1f} MB; "
        f"then {(size_of(store) - size) / rounds * 1024:.0f} KB a checkpoint\n"
        f"  worker's memory {worker_peak(pool):.1f} MB; loop's delay {max(delays) * 1000:.1f} ms",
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


async def backup_programs(folder: Path, files: int, megabytes: float) -> None:
    """Needs restic and borg."""
    make_project(root := folder / "work", files, megabytes)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "RESTIC_PASSWORD": "benchmark"}
    restic = ["restic", "-r", "restic"]
    run([*restic, "init"], ["borg", "init", "--encryption=none", "borg"], env=env, cwd=folder)
    pool, scope = Pool(str(folder / "store")), Scope(str(root), (str(root),))
    costs: dict[str, list[Cost]] = {"gatehouse": [], "git": [], "restic": [], "borg": []}
    for number in range(4):
        costs["gatehouse"].append((await timed(pool, scope))[0])
        costs["git"].append(git_checkpoint(folder / "git", root))
        costs["restic"].append(run([*restic, "backup", "work"], env=env, cwd=folder))
        borg = ["borg", "create", f"borg::{number}", "work"]
        costs["borg"].append(run(borg, env=env, cwd=folder))
    await pool.close()
    print(f"{files:,} files, nothing changed")
    for name, (_first, *later) in costs.items():
        clock, processor = (each * 1000 for each in median(later))
        print(f"  {name:10} clock {clock:9,.1f} ms   processor {processor:9,.1f} ms", flush=True)


def main() -> None:
    cases = {
        "small": [lambda folder: compare(folder, 100, 1.5, 5, 41)],
        "project": [lambda folder: compare(folder, 40_000, 600, 3, 15)],
        "tenfold": [lambda folder: compare(folder, 400_000, 600, 1, 7)],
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
