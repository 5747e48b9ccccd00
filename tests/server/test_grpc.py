import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    inference_pb2,
    model_management_pb2,
    regression_pb2,
)
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tests import support
from tests.server.process import REQUESTS, TIMEOUT, refusal, request_for
from tf2trt_ext.server import grpc_transport

X = np.array([[1.5], [-4]], np.float32)


def example(**features):
    listed = {name: {"float_list": {"value": [x]}} for name, x in features.items()}
    return {"features": {"feature": listed}}


EXAMPLES = {"example_list": {"examples": [example(x=0.25), example(x=2)]}}


def test_predict_answers_in_typed_fields_and_names_its_version(server):
    response = server.stub.Predict(request_for("zoo", x=X), TIMEOUT)
    assert response.outputs["y"].float_val == [4, -7]
    spec = response.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == ("zoo", 1, "serving_default")


def test_the_output_filter_chooses_outputs(server):
    request = request_for("zoo", "pair", ids=np.array([2**60]), text=[b"\xff\0"])
    request.output_filter.append("text")
    assert dict(server.stub.Predict(request).outputs) == {"text": request.inputs["text"]}
    request.output_filter.append("text")
    assert refusal(server.stub.Predict, request)[0] == "INVALID_ARGUMENT"


def test_a_large_request_is_answered(server):
    x = np.arange(200_000, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(server.predict("zoo", x=x)["y"], 2 * x + 1)


def test_a_busy_server_sends_small_answers_large_ones_and_errors(server):
    """Streams that stay open make it busy, and it then sends small answers another way."""
    watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch")
    streams = [watch(b"", timeout=TIMEOUT) for _ in range(grpc_transport._BUSY_CALLS)]
    try:
        assert {next(stream) for stream in streams} == {b"\x08\x01"}
        inputs = [np.full((rows, 1), rows, np.float32) for rows in (*range(1, 20), 30_000)]
        futures = [server.stub.Predict.future(request_for("zoo", x=x), TIMEOUT) for x in inputs]
        assert refusal(server.stub.Predict, request_for("absent", x=X))[0] == "NOT_FOUND"
        for x, future in zip(inputs, futures, strict=True):
            np.testing.assert_array_equal(tf.make_ndarray(future.result().outputs["y"]), 2 * x + 1)
    finally:
        for stream in streams:
            stream.cancel()


def test_only_an_unconverted_model_takes_a_shape_outside_its_signature(server):
    assert server.predict("zoo", x=[1.0, 2.0])["y"].tolist() == [3, 5]
    assert server.predict("counter", x=[1.0, 4.0])["y"].tolist() == [2, 5]
    code, message = refusal(server.predict, "engine", x=[1.0, 2.0, 3.0])
    assert code == "INVALID_ARGUMENT" and "'x'" in message


def test_versions_and_labels(server):
    choices = {}, {"version": 2}, {"label": "stable"}
    assert [server.predict("two words", x=[1.0], **c)["y"][0] for c in choices] == [3, 2, 2]


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        (request_for("absent", x=X), "NOT_FOUND"),
        (request_for("zoo", version=0, x=X), "NOT_FOUND"),
        (request_for("zoo", label="canary", x=X), "INVALID_ARGUMENT"),
        (request_for("", x=X), "INVALID_ARGUMENT"),
        (request_for("zoo", "é" * 20_000, x=X), "FAILED_PRECONDITION"),
        (request_for("zoo"), "INVALID_ARGUMENT"),
        (request_for("zoo", x=X, z=X), "INVALID_ARGUMENT"),
        (request_for("zoo", x=X.astype(np.float16)), "INVALID_ARGUMENT"),
        (request_for("zoo", "lookup", ids=np.array([2])), "INVALID_ARGUMENT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_codes(server, request_, code):
    assert refusal(server.stub.Predict, request_)[0] == code


def test_classify(server):
    spec = {"name": "zoo", "signature_name": "classify"}
    request = classification_pb2.ClassificationRequest(model_spec=spec, input=EXAMPLES)
    rows = server.stub.Classify(request).result.classifications
    found = [[(c.label, c.score) for c in row.classes] for row in rows]
    assert found == [[("yes", 0.25), ("no", 0.75)], [("yes", 2), ("no", -1)]]
    request.model_spec.signature_name = "regress"
    assert refusal(server.stub.Classify, request)[0] == "INVALID_ARGUMENT"


def test_regress_adds_the_context_to_each_example(server):
    listed = {"context": example(offset=10), "examples": [example(x=1), example(x=2, offset=0)]}
    request = regression_pb2.RegressionRequest(
        model_spec={"name": "zoo", "signature_name": "regress"},
        input={"example_list_with_context": listed},
    )
    assert [each.value for each in server.stub.Regress(request).result.regressions] == [33, 6]


def test_multi_inference(server):
    request = inference_pb2.MultiInferenceRequest(input=EXAMPLES)
    for key in ("regress", "classify"):
        spec = {"name": "zoo", "signature_name": key}
        request.tasks.add(model_spec=spec, method_name=f"tensorflow/serving/{key}")
    first, second = server.stub.MultiInference(request).results
    assert first.regression_result.regressions[1].value == 6
    assert second.classification_result.classifications[0].classes[1].score == 0.75
    request.tasks[1].method_name = "tensorflow/serving/predict"
    assert refusal(server.stub.MultiInference, request)[0] == "UNIMPLEMENTED"


def test_metadata_has_the_models_own_signatures(server, root):
    request = get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": "engine"})
    assert refusal(server.stub.GetModelMetadata, request)[0] == "INVALID_ARGUMENT"
    request.metadata_field.append("signature_def")
    found = get_model_metadata_pb2.SignatureDefMap()
    assert server.stub.GetModelMetadata(request).metadata["signature_def"].Unpack(found)
    assert dict(found.signature_def) == dict(support.meta_graph(root / "engine/1").signature_def)


def test_health(server):
    check = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"") == check(b"\n\x0cModelService") == b"\x08\x01"
    assert refusal(check, b"\n\x01x")[0] == "NOT_FOUND"


def test_calls_that_are_no_requests(server):
    predict = "/tensorflow.serving.PredictionService/Predict"
    assert refusal(server.channel.unary_unary(predict + "Streamed"), b"")[0] == "UNIMPLEMENTED"
    assert refusal(server.channel.unary_unary(predict), b"\xff")[0] == "INVALID_ARGUMENT"
    assert refusal(server.channel.stream_unary(predict), iter(()))[0] == "INVALID_ARGUMENT"


def test_a_client_cannot_load_a_model(server):
    request = model_management_pb2.ReloadConfigRequest(config={"model_config_list": {}})
    assert refusal(server.models.HandleReloadConfigRequest, request)[0] == "PERMISSION_DENIED"
    assert server.states("zoo") == {1: ("AVAILABLE", "")}


def test_it_listens_on_loopback_and_its_socket(server, root):
    assert server.addresses == {
        "grpc": [f"127.0.0.1:{server.port}", f"unix:{root}/socket"],
        "rest": [f"127.0.0.1:{server.rest_port}"],
    }
    with grpc.insecure_channel(f"unix:{root}/socket") as channel:
        response = PredictionServiceStub(channel).Predict(request_for("zoo", x=X), TIMEOUT)
    assert response.outputs["y"].float_val == [4, -7]


def test_what_has_no_effect_gets_one_note(server):
    log = server.log.read_text()
    assert log.count("--enable_profiler has no effect") == log.count("num_batch_threads") == 1


def test_engines_answer_concurrent_clients_and_the_metrics_count_it(server, root):
    before = server.metric(REQUESTS, model_name="engine", status="OK")
    rows = np.random.default_rng(5).random((32, 1, 3), np.float32)
    futures = [server.stub.Predict.future(request_for("engine", x=x), TIMEOUT) for x in rows]
    answers = np.concatenate([tf.make_ndarray(f.result().outputs["y"]) for f in futures])
    [expected] = support.answers(root / "source", [{"x": rows[:, 0]}])
    support.assert_same({"y": answers}, expected)
    server.predict("engine", x=rows[:, 0])  # It is larger than the engine's profile.
    refusal(server.predict, "made up", x=X)

    assert server.metric(REQUESTS, model_name="engine", status="OK") == before + 33
    assert server.metric("tf2trt_queue_seconds_count", model_name="engine") >= 33
    assert server.metric("tf2trt_batch_rows_sum", model_name="engine") >= 64
    assert 0 < server.metric("tf2trt_engine_share") < 1
    assert server.metric("tf2trt_fallback_calls_total", cause="outside the profiles") == 1
    assert server.metric("tf2trt_fallback_calls_total") == 1
    assert b"made up" not in server.http("/metrics")[1]
