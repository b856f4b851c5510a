"""A published, dynamically quantized transformer, on inputs whose shape changes."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from qdq_layers import input_names, oracle

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "hello",
    "the cat sat on the mat",
    "a small model can run on a phone without losing much of its accuracy",
    "after the rain had stopped they walked down to the river , where the old bridge was still standing "
    "and a few children were throwing stones into the brown water",
]


@pytest.fixture(scope="module")
def published():
    """The path of the model, and its vocabulary."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        model = hub.hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx")
        words = Path(hub.hf_hub_download(REPOSITORY, "vocab.txt")).read_text(encoding="utf-8").split("\n")
    except OSError as error:
        pytest.skip(f"cannot download {REPOSITORY}: {error}")
    return Path(model), {word: index for index, word in enumerate(words)}


@pytest.fixture(scope="module")
def expected_for(published):
    model = onnx.load(published[0])
    session = oracle(model)
    return lambda feeds: session.run(None, {name: feeds[name] for name in input_names(model)})[0]


def tokenized(sentences, vocabulary):
    rows = [[vocabulary[word] for word in ["[CLS]", *sentence.split(), "[SEP]"]] for sentence in sentences]
    ids = np.int64([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
    return {"input_ids": ids, "attention_mask": np.int64(ids != 0), "token_type_ids": np.zeros_like(ids)}


def embeddings(states, mask):
    sums = (states * mask[..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


@pytest.mark.parametrize("chosen", [[0], [3], [1, 2], [0, 1, 2, 3]], ids=str)
def test_embeddings_agree_with_onnx_runtime(published, expected_for, run_model, chosen):
    path, vocabulary = published
    feeds = tokenized([SENTENCES[index] for index in chosen], vocabulary)
    found = embeddings(run_model(path, feeds)[0], feeds["attention_mask"])
    expected = embeddings(expected_for(feeds), feeds["attention_mask"])
    assert (found * expected).sum(axis=1).min() >= 0.99


def test_both_back_ends_give_the_same_direction(published, run_model):
    path, vocabulary = published
    feeds = tokenized(SENTENCES[:2], vocabulary)
    cpu, reference = (
        embeddings(run_model(path, feeds, "--backend", backend)[0], feeds["attention_mask"])
        for backend in ("cpu", "reference")
    )
    assert (cpu * reference).sum(axis=1).min() >= 0.99
