"""What `explain` says, whatever the target. Each target's own rules are tested with its back end."""

import json

import onnx.parser
import pytest


@pytest.fixture
def split_model(tmp_path):
    """Two products, with an operator between them that NNAPI lacks."""

    def save(rows="4", middle="the middle"):
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
            g (float[{rows}, 2] x) => (float[{rows}, 2] y) <float[2, 2] w = {{1, 2, 3, 4}}> {{
                a = MatMul(x, w)  b = Erf(a)  y = MatMul(b, w) }}""")
        for node, name in zip(model.graph.node, ["first", middle, "last"], strict=True):
            node.name = name
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


@pytest.fixture
def explained(requant_cli):
    def report(model, *flags, target="nnapi:30"):
        done = requant_cli("explain", model, "--target", target, "--json", *flags)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return report


def test_a_split_is_told_with_its_cause_and_its_cost(explained, split_model):
    report = explained(split_model(), "--min-partition-macs", 0)
    crossing = {"input_bytes": 32, "output_bytes": 32}
    assert report["partitions"] == [
        {"backend": "nnapi", "nodes": ["first"], "macs": 16, **crossing},
        {"backend": "cpu", "nodes": ["the middle"], "macs": 0, **crossing},
        {"backend": "nnapi", "nodes": ["last"], "macs": 16, **crossing},
    ]
    (refusal,) = report["refused"]
    assert (refusal["node"], refusal["op"]) == ("the middle", "Erf")
    assert refusal["rule"] and refusal["reason"] and refusal["remedy"]
    assert report["verdict"] == "nnapi:30 takes 100% of the MACs in 2 regions; 1 node falls back to cpu."


def test_small_regions_stay_behind_by_default(explained, split_model):
    report = explained(split_model())
    assert [part["backend"] for part in report["partitions"]] == ["cpu"] and report["offloaded_share"] == 0
    assert [each["node"] for each in report["refused"] if each["rule"] == "region-size"] == ["first", "last"]


def test_no_fallback_fails_after_the_report(requant_cli, split_model):
    done = requant_cli("explain", split_model(middle="a\x1b[2J"), "--target", "nnapi:30", "--no-fallback")
    assert done.returncode == 1 and "Refused by rule" in done.stdout and "Erf 'a\\x1b[2J'" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert requant_cli("explain", split_model(), "--target", "cpu", "--no-fallback").returncode == 0


def test_unchecked_rules_forbid_a_plain_yes(explained, split_model):
    assert explained(split_model(), target="cpu")["verdict"] == "cpu takes the whole model."
    report = explained(split_model(), target="openvino-npu")
    assert report["unchecked"] and report["verdict"].endswith("by the rules that could be checked.")


def test_an_open_dimension_is_named_with_the_way_to_fix_it(explained, split_model):
    model = split_model(rows="rows")
    refusal = explained(model, target="openvino-npu")["refused"][0]
    assert "input 'x' is [rows,2]" in refusal["reason"] and refusal["remedy"].endswith("--shape x=N,2")
    fixed = explained(model, "--shape", "x=3,2", target="openvino-npu")
    assert not fixed["refused"]
    assert [(each["repair"], each["exact"], each["nodes"]) for each in fixed["repairs"]] == [
        ("fix-shape", True, ["x"])
    ]
    assumed = explained(model, target="openvino-cpu")
    assert not assumed["refused"] and "'x' as [1,2]" in assumed["unchecked"][-1]


def test_a_unit_goes_whole_to_one_partition(explained, tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (uint8[4] x) => (uint8[4] y) <float s = {0.05}, float t = {0.1}, uint8 z = {128}> {
            a0 = DequantizeLinear(x, s, z)  a1 = Add(a0, a0)  a2 = QuantizeLinear(a1, t, z)
            b0 = DequantizeLinear(a2, t, z)  b1 = Sin(b0)  b2 = QuantizeLinear(b1, s, z)
            c0 = DequantizeLinear(b2, s, z)  c1 = Add(c0, c0)  y = QuantizeLinear(c1, t, z) }""")
    for index, node in enumerate(model.graph.node):
        node.name = f"{'abc'[index // 3]}{index % 3}"
    onnx.save(model, tmp_path / "model.onnx")
    partitions = explained(tmp_path / "model.onnx", "--min-partition-macs", 0)["partitions"]
    assert [part["backend"] for part in partitions] == ["nnapi", "cpu", "nnapi"]
    for unit, part in zip("abc", partitions, strict=True):
        assert {f"{unit}1", f"{unit}2"} <= set(part["nodes"]) <= {f"{unit}{i}" for i in range(3)}
        assert part["input_bytes"] == part["output_bytes"] == 4


def test_a_wrong_target_lists_the_right_ones(requant_cli, split_model):
    done = requant_cli("explain", split_model(), "--target", "npu")
    assert done.returncode != 0 and "openvino-npu" in done.stderr and "'npu'" in done.stderr
