"""Times each model in each way, on one GPU, and writes the results as JSON.

    python -m benchmarks.latency [--models ResNet50 ...] [--output FILE]
    python -m benchmarks.pages

It needs CuPy, tf2onnx and scikit-learn, and for each core about 6 GB on the host and on the GPU.
On 16 cores it takes ten minutes.
"""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import jobs, results_file
from benchmarks.workloads import WORKLOADS

CONTENDERS = ("xla-float16", "FP16", "xla-float32", "FP32", "tf2onnx", "accuracy", "precisions")
IN_ALL_PRECISIONS = ("ResNet50", "BERT-base")


def plan(root: Path, names: Sequence[str], choices: Sequence[str]) -> list[jobs.Job]:
    from benchmarks import accuracy, contenders

    # These come first, as they write the files that the others wait for.
    planned: list[jobs.Job] = [(contenders.unconverted, (root, name)) for name in names]
    planned.append((contenders.empty_call, (root,)))
    for choice in choices:
        if choice.startswith("xla"):
            planned += [(contenders.xla, (root, name, choice[4:])) for name in names]
        elif choice == "tf2onnx":
            planned += [(contenders.tf2onnx, (root, name)) for name in names]
        elif choice == "accuracy":
            planned.append((accuracy.accuracy, (root,)))
        elif choice == "precisions":
            planned += [
                (contenders.converted, (root, name, *precision))
                for name in names
                if name in IN_ALL_PRECISIONS
                for precision in (("FP32", False), ("BF16",), ("INT8",), ("FP8",))
            ]
        else:
            planned += [(contenders.converted, (root, name, choice)) for name in names]
    return planned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    results_file.add_option(parser, "latency")
    parser.add_argument("--patience", type=float, default=1800, help="seconds for preparing")
    arguments = parser.parse_args()
    os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] = "true"  # Many processes share the GPU.

    with tempfile.TemporaryDirectory() as folder:
        planned = plan(Path(folder), arguments.models, arguments.contenders)
        rows = jobs.run(planned, arguments.patience)
    results_file.write(arguments.output, rows=rows)


if __name__ == "__main__":
    main()
