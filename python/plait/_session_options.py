"""ONNX Runtime's options and providers, and what they mean for Plait."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NoReturn

from plait._errors import InvalidArgumentError, UnsupportedError
from plait._module import devices

CPU_PROVIDER = "CPUExecutionProvider"
_PROVIDERS = {"cuda": "CUDAExecutionProvider", "vulkan": "VulkanExecutionProvider"}

# Entries that change what is computed, read or written, unless they are off. Others only tune.
_REFUSED_ENTRIES = (
    "ep.context_enable",
    "session.intra_op_thread_affinities",
    "session.model_external_initializers_file_folder_path",
    "session.set_denormal_as_zero",
)
_REFUSED_PROVIDER_OPTIONS = ("has_user_compute_stream", "user_compute_stream")

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    """It has no effect."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """It has no effect."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """It has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refuse(what: str, instead: str = "") -> NoReturn:
    raise UnsupportedError(f"Plait does not support {what}{instead and '; ' + instead}")


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """ONNX Runtime's. What would change a result, and is not supported, raises UnsupportedError."""

    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    # These have no meaning for Plait.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _dimensions: dict[str, int] = field(default_factory=dict, init=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in _REFUSED_ENTRIES and value not in ("", "0"):
            refuse(f"the session entry {key}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        self._dimensions[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int, /) -> None:
        refuse("add_free_dimension_override_by_denotation", "name the dimension")

    def add_initializer(self, name: str, value: Any, /) -> None:
        refuse("add_initializer", "see plait.Parameters")

    def add_external_initializers(self, names: Any, values: Any, /) -> None:
        refuse("add_external_initializers", "see plait.Parameters")

    def register_custom_ops_library(self, path: str, /) -> None:
        refuse("register_custom_ops_library")


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Setting `terminate` cancels the runs that have these options, present and future."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False)
    _terminate: bool = field(default=False, init=False)
    _runs: set[Future[Any]] = field(default_factory=set, init=False)

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        for run in list(self._runs) if value else []:
            run.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_active_adapter(self, adapter: Any, /) -> None:
        refuse("add_active_adapter")

    def _govern(self, run: Future[Any]) -> None:
        self._runs.add(run)
        run.add_done_callback(self._runs.discard)
        if self._terminate:
            run.cancel()


def get_all_providers() -> list[str]:
    """Whether or not this machine has their devices."""
    return [*_PROVIDERS.values(), CPU_PROVIDER]


def get_available_providers() -> list[str]:
    """The best first. A GPU that is only software is slower than the CPU, and is left out."""
    kinds = {device.kind for device in devices() if not device.software}
    return [*(name for kind, name in _PROVIDERS.items() if kind in kinds), CPU_PROVIDER]


def get_device() -> str:
    """Gives "GPU" if this machine has a real one, and else "CPU"."""
    return "CPU" if get_available_providers() == [CPU_PROVIDER] else "GPU"


def set_default_logger_severity(level: int) -> None:
    """Plait prints nothing at any level."""


def set_default_logger_verbosity(level: int) -> None:
    """Plait prints nothing at any level."""


def disable_telemetry_events() -> None:
    """Plait sends none."""


def preload_dlls(*arguments: Any, **named: Any) -> None:
    """Plait needs no library of CUDA's but the driver."""


def choose_provider(
    providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> tuple[str, Mapping[str, Any]]:
    """The first that is present, and its options. As in ONNX Runtime, the CPU comes last."""
    listed = [providers] if isinstance(providers, str) else providers or []
    asked = [(each, {}) if isinstance(each, str) else each for each in listed]
    if provider_options and asked:
        if len(provider_options) != len(asked):
            raise InvalidArgumentError("provider_options needs one dict for each of the providers")
        asked = [(each[0], options) for each, options in zip(asked, provider_options, strict=True)]
    for name, options in asked:
        if name == CPU_PROVIDER or name in {_PROVIDERS.get(each.kind) for each in devices()}:
            return name, options
        available = ", ".join(get_available_providers())
        warnings.warn(f"the provider {name} is not among those here: {available}", stacklevel=4)
    return CPU_PROVIDER, {}


def device_spec(provider: str, options: Mapping[str, Any], session: SessionOptions) -> str:
    """For binding. What comes before any colon or comma is the kind to compile for."""
    if provider == CPU_PROVIDER:
        spec = "cpu"
        if session.intra_op_num_threads > 0:
            spec += f",threads={session.intra_op_num_threads}"
        if session._entries.get("session.intra_op.allow_spinning") == "0":
            spec += ",spin=0us"
        return spec
    for key in _REFUSED_PROVIDER_OPTIONS:
        if str(options.get(key, 0)) != "0":
            refuse(f"the provider option {key}")
    (spec,) = (kind for kind, name in _PROVIDERS.items() if name == provider)
    if "device_id" in options:
        spec += f":{options['device_id']}"
    if 0 < int(options.get("gpu_mem_limit", 0)) < 2**63:
        spec += f",budget={options['gpu_mem_limit']}B"
    return spec
