"""What differs between TensorFlow and JAX: gradients, compiling a step, and the devices."""

import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from thervis.errors import ThervisError
from thervis.interrupts import on_interrupt


@contextmanager
def _without_banners() -> Iterator[None]:
    """Hold TensorFlow to TF_CPP_MIN_LOG_LEVEL=3, which it ignores while it is being imported."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


with _without_banners():
    import keras

type Tensor = Any
type Variables = Sequence[keras.Variable]


def name() -> str:
    chosen = str(keras.backend.backend())
    if chosen not in ("tensorflow", "jax"):
        raise ThervisError(f"Keras is set to use {chosen}. Set KERAS_BACKEND=tensorflow.")
    return chosen


def _on_jax() -> bool:
    return name() == "jax"


def gradients(
    objective: Callable[[], tuple[Tensor, Tensor]], targets: Variables, state: Variables
) -> tuple[Tensor, list[Tensor]]:
    """Differentiate the first result of `objective` by `targets`, and pass on its second.

    `state` lists every variable that the objective reads or updates, targets included.
    """
    if not _on_jax():
        import tensorflow as tf

        with tf.GradientTape() as tape:
            loss, passed_on = objective()
        return passed_on, tape.gradient(loss, list(targets))

    import jax

    target_ids = {id(variable) for variable in targets}
    others = [variable for variable in state if id(variable) not in target_ids]
    before = [(variable, variable.value) for variable in others]

    def pure(values: list[Tensor]) -> tuple[Tensor, Tensor]:
        with keras.StatelessScope([*zip(targets, values, strict=True), *before]) as scope:
            loss, passed_on = objective()
        return loss, (passed_on, [scope.get_current_value(variable) for variable in others])

    found, (passed_on, after) = jax.grad(pure, has_aux=True)([v.value for v in targets])
    for variable, value in zip(others, after, strict=True):
        variable.assign(value)
    return passed_on, found


def slope(function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
    """A scalar function's gradient at a tensor or a list of them, itself differentiable."""
    if _on_jax():
        import jax

        return jax.grad(function)(at)

    import tensorflow as tf

    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(at)
        value = function(at)
    return tape.gradient(value, at)


def slopes(
    function: Callable[[Sequence[Tensor]], Tensor], arrays: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """The gradient of a scalar function with respect to each of the arrays that it takes."""
    tensors = [keras.ops.convert_to_tensor(array) for array in arrays]
    return [np.asarray(one) for one in slope(function, tensors)]


def compile_step(step: Callable[..., Tensor], state: Variables) -> Callable[..., Tensor]:
    """Compile a function of arrays that reads and updates the variables in `state`."""
    if not _on_jax():
        import tensorflow as tf

        # XLA stays off: it is up to four times slower on a CPU.
        return tf.function(step, autograph=False)

    import jax

    def pure(values: list[Tensor], *arrays: Tensor) -> tuple[Tensor, list[Tensor]]:
        with keras.StatelessScope(list(zip(state, values, strict=True))) as scope:
            result = step(*arrays)
        return result, [scope.get_current_value(variable) for variable in state]

    compiled = jax.jit(pure)

    def run(*arrays: Tensor) -> Tensor:
        result, values = compiled([variable.value for variable in state], *arrays)
        for variable, value in zip(state, values, strict=True):
            variable.assign(value)
        return result

    return run


@contextmanager
def compiling(wanted: bool) -> Iterator[None]:
    """Without compiling, steps are slower but start at once, and a debugger can follow them."""
    if wanted:
        yield
    elif _on_jax():
        import jax

        with jax.disable_jit():
            yield
    else:
        import tensorflow as tf

        before = tf.config.functions_run_eagerly()
        tf.config.run_functions_eagerly(True)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*run_functions_eagerly")  # about tf.data
                yield
        finally:
            tf.config.run_functions_eagerly(before)


def compile_forward(model: keras.Model) -> Callable[[Sequence[np.ndarray]], np.ndarray]:
    """A model in inference mode. TensorFlow traces it once, for all sizes of image."""

    def forward(*inputs: Tensor) -> Tensor:
        return model(list(inputs) if len(inputs) > 1 else inputs[0], training=False)

    if _on_jax():
        compiled = compile_step(forward, model.variables)
    else:
        import tensorflow as tf

        signature = [tf.TensorSpec(one.shape, tf.float32) for one in model.inputs]
        # Called directly, a tf.function takes each new model for a retrace, and warns.
        trace = cache(tf.function(forward, signature, autograph=False).get_concrete_function)

        def compiled(*inputs: np.ndarray) -> Tensor:
            function = forward if tf.config.functions_run_eagerly() else trace()
            return function(*(tf.constant(one, tf.float32) for one in inputs))

    return lambda inputs: np.asarray(compiled(*inputs), np.float32)


@dataclass(frozen=True)
class Device:
    name: str
    fastest_policy: str  # a Keras dtype policy


def device() -> Device:
    """The device that steps run on."""
    if _on_jax():
        import jax

        first = jax.devices()[0]
        if first.platform == "gpu":
            # Keras's loss scaling cannot run inside a JAX step, which rules out float16.
            recent = float(getattr(first, "compute_capability", 0)) >= 8
            return Device(f"GPU {first.device_kind}", "mixed_bfloat16" if recent else "float32")
    else:
        import tensorflow as tf

        if gpus := tf.config.list_physical_devices("GPU"):
            details = tf.config.experimental.get_device_details(gpus[0])
            generation = details.get("compute_capability", (0, 0))[0]
            policy = {7: "mixed_float16"}.get(
                generation, "mixed_bfloat16" if generation >= 8 else "float32"
            )
            return Device(f"GPU {details.get('device_name', gpus[0].name)}", policy)
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.read_text().split() if cpuinfo.exists() else []
    has_bfloat16 = "avx512_bf16" in flags or "amx_bf16" in flags
    return Device("CPU", "mixed_bfloat16" if has_bfloat16 else "float32")


class Replicas:
    """The devices of a tf.distribute strategy, which share the work of finding gradients.

    Variables are not mirrored. Each host keeps one copy, which its devices read, and applies the
    summed gradients to it. So Keras's optimizers run as they do on one device; mirrored, they
    would clip each device's gradients before adding them.
    """

    def __init__(self, strategy: Any) -> None:
        self._strategy = strategy
        self.count: int = strategy.num_replicas_in_sync
        self.local_count = len(strategy.extended.worker_devices)

    def gradients(
        self,
        objective: Callable[..., tuple[Tensor, dict[str, Tensor]]],
        batch: Sequence[Tensor],
        targets: Variables,
        state: Variables,
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """`gradients` for an objective that is a mean over examples. `batch` is this host's."""
        import tensorflow as tf

        sizes = [len(one) for one in np.array_split(range(batch[0].shape[0]), self.local_count)]
        shares = list(zip(*(tf.split(array, sizes) for array in batch), strict=True))
        seeds = [variable for variable in state if variable.name == "seed_generator_state"]
        seed_ids = {id(seed) for seed in seeds}

        def on_one_device(share: Sequence[Tensor]) -> Tensor:
            context = tf.distribute.get_replica_context()
            size = tf.constant(share[0].shape[0], tf.float32)
            weight = size / context.all_reduce("SUM", size)

            def weighted() -> tuple[Tensor, dict[str, Tensor]]:
                loss, reported = objective(*share)
                return weight * loss, {name: weight * one for name, one in reported.items()}

            # Each device draws its own dropout, and none writes to the variables.
            offset = tf.cast(context.replica_id_in_sync_group, tf.int64) * [1, 0]
            with keras.StatelessScope([(seed, seed.value + offset) for seed in seeds]) as scope:
                found = gradients(weighted, targets, state)
            changes = {
                at: value - offset if id(variable) in seed_ids else value
                for at, variable in enumerate(state)
                if (value := scope.get_current_value(variable)) is not None
            }
            return context.all_reduce("SUM", found), changes

        results = self._strategy.run(on_one_device, (self._deal(shares),))
        found, changes = self._strategy.experimental_local_results(results)[0]
        for at, value in changes.items():
            state[at].assign(value)
        return found

    def total(self, array: np.ndarray) -> np.ndarray:
        """The sum of one array from each host."""
        values = [array] + [np.zeros_like(array)] * (self.local_count - 1)
        dealt = self._deal([keras.ops.convert_to_tensor(one) for one in values])
        return np.asarray(self._strategy.reduce("SUM", dealt, axis=None))

    def _deal(self, values: Sequence[Any]) -> Any:
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: values[context.replica_id_in_sync_group % self.local_count]
        )


def local_replicas(most: int) -> Replicas | None:
    """This host's GPUs, or without any its logical CPUs, if that makes more than one."""
    if _on_jax():
        return None
    import tensorflow as tf

    devices = (tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU"))[
        :most
    ]
    if len(devices) == 1:
        return None
    # The sums are needed where the variables are. With the default, collective ops, the strategies
    # of two runs in one process would also take the same keys, and clash.
    return Replicas(tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice()))


@contextmanager
def cluster() -> Iterator[Replicas]:
    """The devices of all the hosts in TF_CONFIG, once every host has come."""
    if _on_jax():
        raise ThervisError("Several hosts need TensorFlow. Unset KERAS_BACKEND or TF_CONFIG.")
    import tensorflow as tf

    try:
        with on_interrupt(signal.SIG_DFL):  # Python cannot notice Ctrl-C during this wait.
            strategy = _cluster_strategy()
    except (tf.errors.OpError, RuntimeError) as error:
        raise ThervisError(
            f"Cannot join the hosts in TF_CONFIG ({str(error).splitlines()[0]}). Start each in a "
            "new process, on a free port that the others can reach."
        ) from error
    errors = tf.errors
    try:
        yield Replicas(strategy)
    except (errors.UnavailableError, errors.AbortedError, errors.CancelledError) as error:
        raise ThervisError(
            "Another host has stopped or cannot be reached; its output may say why. "
            "To resume, repeat the command on every host."
        ) from error


@cache  # A process can join only once.
def _cluster_strategy() -> Any:
    import tensorflow as tf

    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    return tf.distribute.MultiWorkerMirroredStrategy(resolver)


def use_full_float32() -> None:
    """Stop recent GPUs from rounding float32 products to ten bits, as they do by default."""
    if _on_jax():
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
    else:
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)
