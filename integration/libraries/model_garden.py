"""Detectors of TensorFlow's Model Garden, with random weights, as it exports them."""

import numpy as np
import tensorflow as tf
import tf_keras
from official.core import exp_factory
from official.vision.serving import detection

SIZE = 64
EXPERIMENTS = {"RetinaNet": "retinanet_resnetfpn_coco", "Mask R-CNN": "maskrcnn_resnetfpn_coco"}


def picture(seed, height=50, width=70):
    return np.random.default_rng(seed).integers(0, 256, (1, height, width, 3), np.uint8)


def _shrink(name, model):
    model.override(
        {
            "num_classes": 4,
            "max_level": 5,
            "backbone": {"resnet": {"model_id": 10, "depth_multiplier": 0.125}},
            "decoder": {"fpn": {"num_filters": 8}},
            "anchor": {"anchor_size": 2.0},
            "detection_generator": {"max_num_detections": 10},
        }
    )
    if name == "RetinaNet":
        model.head.override({"num_convs": 1, "num_filters": 8})
    else:
        model.rpn_head.override({"num_filters": 8})
        model.detection_head.override({"num_convs": 1, "num_filters": 8, "fc_dims": 16})
        model.mask_head.override({"num_convs": 1, "num_filters": 8})
        model.roi_generator.override({"test_pre_nms_top_k": 40, "test_num_proposals": 20})


def _spread_scores(model):
    """As initialised, every box has nearly the same score, and rounding would decide the order."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if "kernel" in weight.name:
            weight.assign(rng.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape))
        elif "bias" in weight.name:
            weight.assign(rng.normal(0, 0.1, weight.shape))


def export(folder, name, nms_version, is_tiny=True):
    """Unless it is tiny, it has the sizes that the Model Garden trains on COCO."""
    tf_keras.backend.clear_session()
    config = exp_factory.get_exp_config(EXPERIMENTS[name])
    model = config.task.model
    model.norm_activation.use_sync_bn = False
    model.detection_generator.nms_version = nms_version
    if is_tiny:
        _shrink(name, model)
    else:  # With random weights, none of 91 classes would reach the usual one.
        model.detection_generator.pre_nms_score_threshold = 0.01
    size = [SIZE, SIZE] if is_tiny else model.input_size[:2]
    module = detection.DetectionModule(config, batch_size=1, input_image_size=size)
    module.serve(tf.constant(picture(0)))  # It makes the weights.
    _spread_scores(module.model)
    signatures = module.get_inference_signatures({"image_tensor": "serving_default"})
    tf.saved_model.save(module, str(folder), signatures)
    return folder
