from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

__version__: str

_Shape: TypeAlias = tuple[int | str | None, ...] | None
# Name, element type, shape, scales, zero points, the axis that they run along, their block or 0, the
# shape with its open axes, and the name in the signature.
_Port: TypeAlias = tuple[bytes, np.dtype[Any], _Shape, list[float], list[int], int, int, _Shape, bytes]
# A report as JSON, and the notes on the way to it.
_Outcome: TypeAlias = tuple[str, list[str]]

class Error(Exception): ...

class Options:
    threads: int
    backend: str
    isa: str
    no_fallback: bool
    last_logits: bool
    int8_activations: bool
    def doubt_dimension_names(self) -> None: ...
    def add_shape(self, name: bytes, sizes: list[int], /) -> None: ...
    def add_setting(self, text: bytes, /) -> None: ...
    def map_file(self) -> None: ...
    def set_signature(self, name: bytes, /) -> None: ...
    def set_min_partition_macs(self, macs: int, /) -> None: ...
    def set_cache(self, capacity: int, pairs: list[tuple[bytes, bytes]], /) -> None: ...

class Reading: ...

class Model:
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def warnings(self) -> list[str]: ...
    def metadata(self) -> tuple[list[bytes], int | None, list[tuple[bytes, bytes]]]: ...
    def signatures(self) -> list[bytes]: ...
    def signature_name(self) -> bytes: ...
    def signature(self, name: bytes, /) -> Model: ...
    def run(self, inputs: list[ArrayLike], dequantize: bool, values: str, /) -> list[NDArray[Any]]: ...
    def output_shapes(self, inputs: list[ArrayLike], /) -> list[tuple[int, ...]]: ...
    def reset(self) -> None: ...
    def cached_tokens(self) -> int: ...
    def rewind(self, tokens: int, /) -> None: ...
    def content(self) -> bytes | None: ...

class TfliteFile:
    def __init__(self, content: bytes, /) -> None: ...
    def subgraph_count(self) -> int: ...
    # Its inputs, its outputs and the number of its tensors.
    def subgraph(self, index: int, /) -> tuple[list[int], list[int], int]: ...
    # Name, element type, shape, the shape with its open axes, scales, zero points and their axis.
    def tensor(
        self, subgraph: int, index: int, /
    ) -> tuple[bytes, str, list[int], list[int], list[float], list[int], int]: ...
    def constant(self, subgraph: int, index: int, /) -> NDArray[Any] | None: ...
    def signatures(self) -> list[tuple[bytes, int, list[tuple[bytes, int]], list[tuple[bytes, int]]]]: ...
    def kinds_of_state(self) -> tuple[bool, bool]: ...
    def with_open_axes(self) -> bytes: ...

def reading(
    mean: Sequence[float], scale: Sequence[float], bgr: bool, values: str, normalize: str, /
) -> Reading: ...
def load_file(path: bytes, options: Options, /) -> Model: ...
def load_bytes(content: bytes, options: Options, /) -> Model: ...
def explain(model: bytes, target: str, options: Options, html: bytes, /) -> _Outcome: ...
def compare(
    model: bytes,
    other: bytes,
    data: bytes,
    reading: Reading,
    stream: bool,
    against: str,
    options: Options,
    html: bytes,
    /,
) -> _Outcome: ...
def quantize(
    model: bytes,
    output: bytes,
    data: bytes,
    reading: Reading,
    options: Options,
    weights: int,
    activations: str,
    min_snr: float | None,
    target: str,
    integer_io: bool,
    replace_input: bool,
    html: bytes,
    /,
) -> _Outcome: ...
def convert(
    model: bytes,
    output: bytes,
    target: str,
    data: bytes,
    reading: Reading,
    options: Options,
    signed_weights: bool,
    replace_input: bool,
    accept_difference: bool,
    external_data: bool,
    /,
) -> _Outcome: ...
def compress(
    model: bytes,
    output: bytes,
    bits: int | None,
    max_size: int | None,
    format: str,
    data: bytes,
    reading: Reading,
    options: Options,
    replace_input: bool,
    /,
) -> _Outcome: ...
def compile(
    model: bytes,
    folder: bytes,
    name: str,
    max_ram: int | None,
    cpu: str,
    max_flash: int | None,
    integer_io: bool,
    separate_state: bool,
    separate_weights: bool,
    self_test: bool,
    options: Options,
    /,
) -> _Outcome: ...
