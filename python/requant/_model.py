"""Loading and running a model."""

import functools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from requant import _core
from requant._options import BackendOptions, Settings, Shapes, decoded, encoded, sizes_of, warn_of


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero point). There is one pair, or one for each position on `axis`.

    With a `block_size`, the pairs form a tensor of the data's shape, but with one entry for each so many
    positions on `axis`.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None
    block_size: int | None = None


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model.

    A dimension that the inputs decide is its name, or None if it has none. `shape` itself is None if even
    the rank is dynamic, and `quantization` is None for plain numbers. Later versions may add fields.

    A TFLite file stores a default for each open axis. `shape` has that, and `shape_signature` has None.
    `signature_name` is what the TFLite signature calls it.
    """

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    quantization: Quantization | None
    shape_signature: tuple[int | str | None, ...] | None = field(default=None, repr=False, compare=False)
    signature_name: str | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Metadata:
    """What a model's file says about itself. Text that it does not give is empty.

    `entries` holds ONNX's metadata_props, or the named buffers of a TFLite file. Of the rest, TFLite gives
    only a description. Later versions may add fields.
    """

    description: str
    producer: str
    producer_version: str
    domain: str
    graph_name: str
    graph_description: str
    version: int | None
    entries: dict[str, bytes]


def _tensor_info(port: "_core._Port") -> TensorInfo:
    name, dtype, shape, scales, zero_points, axis, block_size, signature, alias = port
    quantization = Quantization(
        tuple(scales), tuple(zero_points), axis if len(scales) > 1 else None, block_size or None
    )
    return TensorInfo(
        decoded(name), dtype, shape, quantization if scales else None, signature, decoded(alias) or None
    )


class Model:
    """A loaded model, as `load` returns it. Any number of threads may run one at once.

    A pickle holds the model's bytes and options, so the machine that receives it needs no file. The
    exception is an ONNX model with external data, whose pickle holds its absolute path.
    """

    def __init__(self, *arguments: object) -> None:
        raise TypeError("requant.load makes a Model")

    def _open(self, source: Path | bytes, settings: Settings) -> None:
        options = settings.native()
        if isinstance(source, bytes):
            self._adopt(_core.load_bytes(source, options), None, settings)
        else:
            self._adopt(_core.load_file(bytes(source), options), source.absolute(), settings)
        self._warn(stacklevel=4)

    def _adopt(self, native: _core.Model, path: Path | None, settings: Settings) -> None:
        self._native = native
        self._path = path
        self._settings = settings
        self._signatures: dict[str, Model] = {}
        self._inputs = tuple(map(_tensor_info, self._native.inputs()))
        self._outputs = tuple(map(_tensor_info, self._native.outputs()))
        self._input_names = [info.name for info in self._inputs]
        self._signature_input_names = [info.signature_name or info.name for info in self._inputs]
        self._warnings_given = 0
        # Only an accelerator has more to say later, when it meets new shapes or has run.
        self._offloads = settings.backend not in ("cpu", "reference")

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        """What `run` takes, in the model's order."""
        return self._inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """What `run` returns, in the model's order."""
        return self._outputs

    @property
    def metadata(self) -> Metadata:
        """What the file says about itself."""
        texts, version, entries = self._native.metadata()
        description, producer, producer_version, domain, graph, about_graph = map(decoded, texts)
        named = {decoded(name): value for name, value in entries}
        return Metadata(description, producer, producer_version, domain, graph, about_graph, version, named)

    @property
    def signatures(self) -> tuple[str, ...]:
        """The names of a TFLite model's entry points."""
        return tuple(map(decoded, self._native.signatures()))

    def signature(self, name: str) -> "Model":
        """One of `signatures`, as a model that shares its file and its state with this one.

        It is loaded when it is first asked for, with this model's options but for `shapes`.
        """
        if name and encoded(name) == self._native.signature_name():
            return self
        if name not in self._signatures:
            model = Model.__new__(Model)
            settings = replace(self._settings, shapes=None, signature=name)
            model._adopt(self._native.signature(encoded(name)), self._path, settings)
            model._warn(stacklevel=3)
            self._signatures[name] = model
        return self._signatures[name]

    def __call__(self, /, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        """`run`, with the inputs and outputs by name. Outputs have the signature's names, if there is one."""
        names = (info.signature_name or info.name for info in self._outputs)
        return dict(zip(names, self.run(inputs), strict=True))

    def run(
        self,
        inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike],
        *,
        dequantize: bool = False,
        values: Literal["real", "stored"] | None = None,
    ) -> list[NDArray[Any]]:
        """Run the model, without holding the GIL, and return a new array for each output.

        Args:
            inputs: A list in the model's order, or a dict by the names of the tensors or those in the
                signature. A C-contiguous array of the input's own type
                is read in place, and never written. Floats for a quantized input are quantized, with a
                `ModelWarning` if some are clipped. For a plain input, float64, int32 and int64 are converted
                if the values fit.
            dequantize: Return each quantized output as its real values, in float32.
            values: What the numbers for the quantized inputs are. Booleans, and whole numbers of another type
                than the input's, could be either, so they need this.

        Raises:
            Error: An input is missing, has the wrong shape, type or values, or lies mostly outside its range.
        """
        # The two usual forms skip a call, which would cost as much as running a small model.
        if type(inputs) is dict and [*inputs] == self._input_names:
            inputs = [*inputs.values()]
        elif type(inputs) is not list:
            inputs = self._in_order(inputs)
        outputs = self._native.run(inputs, dequantize, values or "")
        if self._offloads:
            self._warn(stacklevel=3)
        return outputs

    def reset(self) -> None:
        """Return the state of a recurrent or streaming model to what it was when the model was loaded.

        Such a model carries its state from each run to the next, so runs from several threads take turns. A
        copy, made by pickling or by forking, starts from the reset state. For other models this does nothing.
        The state of all its signatures is reset.
        """
        self._native.reset()

    @property
    def cached_tokens(self) -> int:
        """How many tokens the cache of `kv_cache` holds."""
        return self._native.cached_tokens()

    def rewind(self, tokens: int) -> None:
        """Cut the cache of `kv_cache` back to its first so many tokens. `reset` empties it."""
        self._native.rewind(operator.index(tokens))

    def _warn(self, stacklevel: int) -> None:
        sentences = self._native.warnings()
        given, self._warnings_given = self._warnings_given, len(sentences)
        warn_of(sentences[given:], stacklevel)

    def _in_order(self, inputs: Sequence[ArrayLike] | Mapping[str, ArrayLike]) -> list[ArrayLike]:
        if isinstance(inputs, Mapping):
            for names in self._input_names, self._signature_input_names:
                if len(inputs) == len(names) and all(name in inputs for name in names):
                    return [inputs[name] for name in names]
            aliases = "" if names == self._input_names else f" or {names}"
            raise _core.Error(f"expected the inputs {self._input_names}{aliases}, found {list(inputs)}")
        if not isinstance(inputs, Sequence):
            raise TypeError(f"expected a list or a dict of arrays, found {type(inputs).__name__}")
        return list(inputs)

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[object, ...]]:
        # Only public names go into a pickle, so that later versions can read it.
        return functools.partial(load, **vars(self._settings)), (self._native.content() or self._path,)

    def __repr__(self) -> str:
        return f"<requant.Model from {self._input_names} to {[info.name for info in self._outputs]}>"


def load(
    path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
    threads: int = 1,
    backend: str = "cpu",
    *,
    isa: str | None = None,
    shapes: Shapes | None = None,
    min_partition_macs: int | None = None,
    no_fallback: bool = False,
    options: BackendOptions | None = None,
    map_file: bool = False,
    signature: str | None = None,
    kv_cache: bool | Mapping[str, str] = False,
    kv_capacity: int = 4096,
    last_logits: bool = False,
    int8_activations: bool = False,
) -> Model:
    """Load an ONNX or TFLite model, which is recognised by its content.

    Args:
        path_or_bytes: The model's file, or what is in it. ONNX external data needs a path.
        threads: How many threads each run uses. 0 is one for each core.
        backend: "cpu", "openvino[:DEVICE]", "nnapi[:DEVICE]", or "reference" for the plain and slow
            definition of each operator. What an accelerator refuses runs on "cpu", with a `ModelWarning`.
        isa: An instruction set, such as "scalar" or "avx2". The default is this processor's best.
        shapes: Fixes the shapes of inputs or the sizes of dimensions, by name. Otherwise each run's inputs
            decide what is dynamic.
        min_partition_macs: A smaller region is not offloaded. The default is the accelerator's.
        no_fallback: Fail rather than leave a node on "cpu".
        options: The accelerator's own, such as {"cache": folder}. True and False stand for on and off.
        map_file: Map the file instead of copying it, which spares memory for a very large model. The file
            must then not change while the model lives.
        signature: The entry point of a TFLite model. The default is its first subgraph.
        kv_cache: Keep a decoder's `past` inputs and `present` outputs as state, so that `run` neither
            takes nor returns them. True finds them by their usual names, and a dict gives each input's
            output.
        kv_capacity: The most tokens that the cache holds.
        last_logits: Give the logits of the last position alone.
        int8_activations: Round the activations to 8 bits in products with quantized weights, as a file's
            `accuracy_level` of 4 does. It is much faster, and a little less exact.

    Raises:
        Error: The file cannot be read, is damaged, or has operators that are not supported.
    """
    settings = Settings(
        threads=threads,
        backend=backend,
        isa=isa,
        shapes={name: sizes_of(shape) for name, shape in (shapes or {}).items()},
        min_partition_macs=min_partition_macs,
        no_fallback=no_fallback,
        options=dict(options or {}),
        map_file=map_file,
        signature=signature,
        kv_cache=dict(kv_cache) if isinstance(kv_cache, Mapping) else kv_cache,
        kv_capacity=kv_capacity,
        last_logits=last_logits,
        int8_activations=int8_activations,
    )
    return load_with(path_or_bytes, settings)


def load_with(source: str | os.PathLike[str] | bytes | bytearray | memoryview, settings: Settings) -> Model:
    model = Model.__new__(Model)
    model._open(
        bytes(source) if isinstance(source, bytes | bytearray | memoryview) else Path(source), settings
    )
    return model
