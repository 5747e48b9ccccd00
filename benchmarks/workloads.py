"""The benchmark's models, and the files that its processes share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.jobs import making, wait_for

# The real tokens in each row of the request "lengths", from which shorter requests are cut.
LENGTHS = [4] * 7 + list(range(4, 129))


@dataclass(frozen=True)
class Workload:
    make: Callable[[Any], Any]  # From the module integration.models, which imports TensorFlow.
    batches: tuple[int, ...] = (1, 32)
    compared: str = "output_0"
    make_without_cudnn: Callable[[Any], Any] | None = None
    pad_values: dict[str, int] | None = None  # For tokens under a mask.


WORKLOADS = {
    "ResNet50": Workload(lambda m: m.application("ResNet50")),
    "EfficientNetV2B0": Workload(lambda m: m.application("EfficientNetV2B0")),
    "BERT-base": Workload(lambda m: m.encoder(), pad_values={"ids": 0, "mask": 0}),
    "ViT-B16": Workload(lambda m: m.vit()),
    # Its scores, since rounding may swap two detections.
    "detector": Workload(lambda m: m.detector(), (1, 8), "output_1"),
    "U-Net-3D": Workload(lambda m: m.unet3d(), (1, 4)),
    # Neither XLA nor tf2onnx takes cuDNN's op, which the others get.
    "LSTM": Workload(
        lambda m: m.text_model(), make_without_cudnn=lambda m: m.text_model(use_cudnn=False)
    ),
}
# For a benchmark that times only its samples' shapes, and checks the answers itself.
FP16_FOR_SAMPLES: dict[str, Any] = {
    "use_dynamic_shape": True,
    "dynamic_shape_profile_strategy": "Optimal",
    "precision_mode": "FP16",
    "tolerance": math.inf,
}
HEADLINE_MODELS = ("ResNet50", "EfficientNetV2B0", "BERT-base", "ViT-B16")


class Files:
    def __init__(self, root: Path, name: str) -> None:
        self.folder, self.name, self.workload = root / name, name, WORKLOADS[name]
        self.source = self.folder / "source"

    def write(self) -> None:
        """Exports the model, with its weights, its requests, and its answers without TF32."""
        with making(self.folder / "ready"):
            import tensorflow as tf

            from integration import models

            tf.config.experimental.enable_tensor_float_32_execution(False)
            model = self.workload.make(models)
            model.export(self.source)
            np.savez(self.folder / "weights.npz", *model.network.get_weights())
            requests = {str(batch): model.request(batch) for batch in self.workload.batches}
            if self.workload.pad_values:
                ids = model.request(len(LENGTHS), seed=2)["ids"]
                mask = np.int32(np.arange(ids.shape[1]) < np.array(LENGTHS)[:, None])
                requests["lengths"] = {"ids": np.maximum(ids, 1) * mask, "mask": mask}
            for key, request in requests.items():
                answer = model(*map(tf.constant, request.values()))[self.workload.compared]
                np.savez(self.folder / f"request_{key}.npz", **request)
                np.save(self.folder / f"answer_{key}.npy", answer)
            np.savez(self.folder / "calibration.npz", **model.request(8, seed=1))
            tf.config.experimental.enable_tensor_float_32_execution(True)

    def wait(self) -> None:
        wait_for(self.folder / "ready")

    def request(self, key: int | str) -> dict[str, np.ndarray]:
        return dict(np.load(self.folder / f"request_{key}.npz"))

    def requests(self) -> dict[int, dict[str, np.ndarray]]:
        return {batch: self.request(batch) for batch in self.workload.batches}

    def calibration(self) -> list[dict[str, np.ndarray]]:
        return [dict(np.load(self.folder / "calibration.npz"))]

    def model_without_cudnn(self) -> Any:
        """The model made anew, in Keras's present dtype policy, with the source's weights."""
        from integration import models

        model = (self.workload.make_without_cudnn or self.workload.make)(models)
        self.wait()
        model.network.set_weights(list(np.load(self.folder / "weights.npz").values()))
        return model

    def answer(self, key: int | str) -> np.ndarray:
        return np.load(self.folder / f"answer_{key}.npy")
