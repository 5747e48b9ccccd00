"""Times the Model Garden's RetinaNet and Mask R-CNN in FP16 against their sources, host to host.

    PYTHONPATH=.venv/model-garden python -m benchmarks.detectors [--output FILE]

`make .venv/model-garden` installs what it needs. The weights are random.
"""

import functools
from pathlib import Path

import numpy as np

from benchmarks import jobs, results_file
from benchmarks.timing import latency
from benchmarks.workloads import FP16_FOR_SAMPLES

NAMES = "RetinaNet", "Mask R-CNN"
_PICTURE = 480, 640
_COMPARED = "detection_scores"  # Rounding may swap two detections.


def detector(root: Path, name: str) -> jobs.Steps:
    import tf2trt_ext
    from integration.libraries import model_garden
    from tests import support
    from tf2trt_ext.check.error import relative_error
    from tf2trt_ext.execution import fallback_forbidden

    source = model_garden.export(root / name, name, "batched", is_tiny=False)
    sample, request = ({"inputs": model_garden.picture(seed, *_PICTURE)} for seed in (0, 1))
    converted = root / f"{name} FP16"
    report = support.convert(source, converted, [sample], **FP16_FOR_SAMPLES)
    unconverted = functools.partial(support.load(source), request)
    expected = unconverted()
    with fallback_forbidden(), tf2trt_ext.load(converted) as model:
        call = functools.partial(model, **request)
        error = relative_error(call()[_COMPARED], expected[_COMPARED])
        yield None
        before, after = (latency(each, lambda: None)["median_ms"] for each in (unconverted, call))
    yield {
        "model": name,
        "engines": len(report["engines"]),
        "nodes_left": len(report["left_in_tensorflow"]),
        "detections": int(np.sum(expected["num_detections"])),
        "error": float(f"{error:.2g}"),
        "unconverted_ms": before,
        "converted_ms": after,
    }


def plan(root: Path) -> list[jobs.Job]:
    return [(detector, (root, name)) for name in NAMES]


if __name__ == "__main__":
    results_file.run_and_write("detectors", __doc__, plan, 540)
