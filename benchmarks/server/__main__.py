"""Loads tf2trt serve and a plain grpcio handler, and sets the figures beside their targets.

    python -m benchmarks.server [--folder FOLDER] [--models NAME ...] [--output FILE] [--plot FILE]

It is planned for 16 cores and a GPU that nothing else is using. It first makes the models that the
folder lacks. Without a GPU, set TF2TRT_EXECUTOR=onnxruntime and give --models tiny.
"""

import argparse
import contextlib
import itertools
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tf2trt_ext
from benchmarks import jobs, results_file
from benchmarks.server import models, process, targets
from benchmarks.server.targets import DIRECT, PLAIN_CONVERTED, PLAIN_SOURCE, REST, SERVE
from benchmarks.timing import Row
from benchmarks.traffic.cases import Case
from tf2trt_ext.server.clients import Clients

CLIENTS = {SERVE: (1, 4, 16, 64), PLAIN_CONVERTED: (1, 64), PLAIN_SOURCE: (1, 64), REST: (1, 4)}
_WARM_UP_SECONDS = 0.3


def start_servers(
    stack: contextlib.ExitStack, folder: Path, scratch: Path
) -> dict[str, process.Server]:
    (base := scratch / f"served-{folder.name}").mkdir()
    (base / "1").symlink_to(folder / "converted")
    flags = f"--model_name={folder.name}", f"--model_base_path={base}", "--enable_batching"
    servers = {SERVE: process.started("tf2trt_ext", "serve", *flags)}
    for contender, kind in ((PLAIN_CONVERTED, "converted"), (PLAIN_SOURCE, "source")):
        servers[contender] = process.started("benchmarks.server.baseline", str(folder / kind))
    return {contender: stack.enter_context(each) for contender, each in servers.items()}


def direct(model: Any, cases: list[Case], seconds: float) -> Row:
    times, end = [], time.perf_counter() + seconds
    for case in itertools.cycle(cases):
        start = time.perf_counter()
        answer = model(**case.request)[models.OUTPUT]
        times.append(time.perf_counter() - start)
        if start > end:
            break
    median = round(1000 * statistics.median(times), 4)
    return {"clients": 1, "median_ms": median, "error": case.whole_error(answer)}


def served(
    clients: Clients, remote: Any, cases: list[Case], counts: tuple[int, ...], seconds: float
) -> Iterator[Row]:
    """The last answer of each client is checked."""
    bodies = [remote.request(case.request) for case in cases]
    clients.run(remote.predict, bodies, counts[-1], lambda: time.sleep(_WARM_UP_SECONDS))
    for count in counts:
        outcome = clients.run(remote.predict, bodies, count, lambda: time.sleep(seconds))
        errors = [
            cases[index].whole_error(remote.output(answer, models.OUTPUT))
            for index, answer in outcome.answers
        ]
        row = {"clients": count, **outcome.figures(), "error": max(errors, default=0.0)}
        yield row | ({"note": next(iter(outcome.failures))} if outcome.failures else {})


def measure(root: Path, scratch: Path, arguments: argparse.Namespace) -> Iterator[Row]:
    """All servers start side by side, and are then loaded one by one."""
    with contextlib.ExitStack() as stack:
        servers = {name: start_servers(stack, root / name, scratch) for name in arguments.models}
        from tf2trt_ext.server.remote_model import RemoteModel  # It imports TensorFlow.

        loaded = {n: stack.enter_context(tf2trt_ext.load(root / n / "converted")) for n in servers}
        if shutil.which("nvidia-smi"):
            yield from results_file.describe_machine()
        for own in servers.values():
            for contender, server in list(own.items()):
                try:
                    server.wait(arguments.patience)
                except TimeoutError as error:  # The others are still measured.
                    print(error, file=sys.stderr)
                    del own[contender]
        clients = stack.enter_context(Clients(arguments.processes))
        # REST comes last, as it has no target.
        for is_rest, name in itertools.product((False, True), servers):
            cases = models.cases(root, name)[: CLIENTS[REST][-1] if is_rest else None]
            if not is_rest:
                row = direct(loaded[name], cases, arguments.seconds / 2)
                yield {"model": name, "contender": DIRECT} | row
            for contender in [REST] if is_rest else servers[name]:
                if not (server := servers[name].get(SERVE if is_rest else contender)):
                    continue
                remote = RemoteModel(server.address(is_rest), name)
                for row in served(clients, remote, cases, CLIENTS[contender], arguments.seconds):
                    yield {"model": name, "contender": contender} | row


def plot(path: Path, rows: list[Row]) -> None:
    from tf2trt_ext.cli import load_plot

    curves: dict[str, list[Row]] = {}
    for row in rows:
        if row["contender"] not in (DIRECT, REST):
            curves.setdefault(f"{row['model']}, {row['contender']}", []).append(row)
    load_plot.write(path, "By gRPC, with one row in a request", curves)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=models.NAMES, default=models.FULL_SIZED)
    add("--folder", type=Path, help="keeps the models and the cache, as in benchmarks.traffic")
    add("--only-prepare", action="store_true", help="make the models, and measure nothing")
    add("--seconds", type=float, default=1, help="for each measurement")
    add("--patience", type=float, default=300, help="seconds for making models, and for starting")
    add("--processes", type=int, help="of the clients (default: half the cores)")
    add("--plot", type=Path, help="an .svg or .png file")
    results_file.add_option(parser, "server")
    return parser.parse_args()


def main() -> None:
    arguments, start = _arguments(), time.monotonic()
    rows: list[Row] = []
    # A run that is stopped still ends its servers, and judges what it has.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as scratch:
        root = Path(arguments.folder or scratch).absolute()
        for failure in root.glob("*/*.failed"):
            failure.unlink()
        os.environ.update(TF_FORCE_GPU_ALLOW_GROWTH="true", TF2TRT_CACHE_DIR=str(root / "cache"))
        list(jobs.run_wave(models.plan(root, arguments.models), arguments.patience))
        if models.plan(root, arguments.models):
            raise SystemExit("A model could not be made.")
        if arguments.only_prepare:
            return
        os.environ["TF_TRT_ALLOW_ENGINE_NATIVE_SEGMENT_EXECUTION"] = "false"
        with contextlib.closing(measure(root, Path(scratch), arguments)) as measured:
            for row in results_file.stored(arguments.output, measured):
                print(f"{time.monotonic() - start:3.0f} s ", row, flush=True)
                rows.append(row)
    for line in targets.table(rows):
        print(*line, sep=" | ")
    if arguments.plot:
        plot(arguments.plot, rows)


if __name__ == "__main__":
    main()
