"""A minimal ONNX sentence model: each token's vector is its row of `TABLE`."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOKENS = ["[UNK]", "red", "ink", "paper", "tray", "query", "passage", ":", "physician"]
TABLE = np.random.default_rng(0).normal(size=(len(TOKENS), 64)).astype(np.float32)
POSITION_TABLE = np.random.default_rng(1).normal(size=(16, 64)).astype(np.float32)
MEAN = {"1_Pooling/config.json": {"pooling_mode_mean_tokens": True}}


def compute_mean_vector(text, table=TABLE):
    vector = table[[TOKENS.index(word) for word in text.split()]].sum(axis=0)
    return vector / np.linalg.norm(vector)


def write_model(
    directory,
    configs=MEAN,
    table=TABLE,
    external_data=None,
    position_input=None,
    pooled_output=False,
    post_processor=None,
):
    """Write a model, with a JSON file for each item of `configs`, and return `directory`.

    `external_data` names a separate file for the weights. `position_input` names an int32 input
    whose rows of `POSITION_TABLE` are added. `pooled_output` adds a mean-pooled output.
    """
    inputs = [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])]
    outputs = [helper.make_tensor_value_info("states", TensorProto.FLOAT, ["texts", "tokens", 64])]
    weights = [numpy_helper.from_array(table, "table")]
    if position_input:
        inputs.append(
            helper.make_tensor_value_info(position_input, TensorProto.INT32, ["texts", "tokens"])
        )
        weights.append(numpy_helper.from_array(POSITION_TABLE, "position_table"))
        nodes = [
            helper.make_node("Gather", ["table", "input_ids"], ["token_rows"]),
            helper.make_node("Gather", ["position_table", position_input], ["position_rows"]),
            helper.make_node("Add", ["token_rows", "position_rows"], ["states"]),
        ]
    else:
        nodes = [helper.make_node("Gather", ["table", "input_ids"], ["states"])]
    if pooled_output:
        name = "sentence_embedding"
        nodes.append(helper.make_node("ReduceMean", ["states"], [name], axes=[1], keepdims=0))
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["texts", 64]))
    graph = helper.make_graph(nodes, "lookup", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (directory / "onnx").mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        directory / "onnx/model.onnx",
        save_as_external_data=bool(external_data),
        location=external_data,
    )
    vocabulary = {token: token_id for token_id, token in enumerate(TOKENS)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    if post_processor:
        tokenizer["post_processor"] = post_processor
    for name, config in {"tokenizer.json": tokenizer, **configs}.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(json.dumps(config))
    return directory
