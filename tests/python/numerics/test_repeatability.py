"""The same input gives the same bytes: on every instruction set, at any thread count, and a second time."""

import re

import numpy as np
import pytest

import requant
from support.echo import refusal
from support.qdq_generator import RandomGraph
from support.suite import assert_same_bytes
from support.tflite_networks import RandomNetwork


def test_the_command_gives_the_same_bytes_on_each_instruction_set(requant_cli, run_model, digits):
    model, picture = digits / "digits.tflite", digits / "seven.bin"
    complaint = refusal(requant_cli("run", model, "-i", picture, "--isa", "none"))
    names = re.search(r"\((.*)\), found", complaint)[1].split(", ")
    assert "scalar" in names
    inputs = [np.fromfile(picture, np.int8).reshape(1, 31, 31, 1)]
    expected = run_model(model, inputs, "--backend", "reference")
    for name in names:
        for threads in (1, 3):
            assert_same_bytes(run_model(model, inputs, "--isa", name, "--threads", threads), expected)


def random_models():
    for seed in range(20):
        graph, network = RandomGraph(seed), RandomNetwork(seed)
        yield graph.model().SerializeToString(), graph.inputs
        yield network.build(), network.feeds


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_run_leaves_its_inputs_alone_and_can_be_repeated(backend):
    for content, originals in random_models():
        model = requant.load(content, backend=backend)
        inputs = [np.array(x) for x in originals]
        first = model.run(inputs)
        assert_same_bytes(inputs, originals)
        assert_same_bytes(model.run(inputs), first)
