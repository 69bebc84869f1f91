"""Devices and hosts are fixed when TensorFlow starts, so this file also runs as their script."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import layers

import thervis
from thervis import ThervisError, backend
from thervis.baselines import deblur_gan
from thervis.store.card import Card
from thervis.store.tensors import read_tensors
from thervis.training import distribution, loop, steps
from thervis.training.assembly import Assembly
from thervis.training.cards import new_card
from thervis.training.optimizers import make_optimizer
from thervis.training.recipes import resolve
from thervis.training.settings import Settings

TINY = {"size": 16, "blocks": 1, "width": 0.1, "batch": 3, "validation_images": 1}
ADVERSARIAL = TINY | {"recipe": "paper", "style": "natural", "steps": 5, "checkpoint_seconds": 0}


def values(variables):
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


def distance(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def classifier_step(hosts=distribution.ALONE):
    """With Muon and its clipping, in two parts of three examples, which two cannot share evenly."""
    options = {"size": 76, "blocks": 1, "width": 0.25, "batch": 6, "accumulate": 2}
    settings = resolve("pi-clas", data="data", **options)
    assembly = Assembly(settings, new_card(settings), "float32", hosts=hosts)
    rng, share = np.random.default_rng(0), hosts.share(3)
    images, labels = rng.integers(256, size=(2, 3, 76, 76, 3), dtype="u1"), np.eye(28, dtype="f4")
    (learner,) = assembly.learners
    start = values(learner.model.weights)
    with backend.compiling(False):
        losses = assembly.phases[0].step([(part[share], labels[share]) for part in images])
    return {
        "loss": losses["loss"],
        "change": values(learner.model.weights) - start,
        "momentum": values(learner.optimizer.variables[2:]),
        "devices": assembly.replicas.count if assembly.replicas else 1,
    }


def toy(last, policy="float32"):
    keras.utils.set_random_seed(0)
    image = keras.Input((4, 4, 3))
    model = keras.Model(image, last(layers.Conv2D(3, 1, use_bias=False)(image)))
    optimizer = make_optimizer(model, Settings("toy", ["data"], steps=1), policy)
    return steps.Learner(model, optimizer, Card("deblur", "toy", {}), backend.local_replicas(2))


def game_step():
    """With a gradient penalty, batch norm, and loss scaling."""
    generator = toy(layers.BatchNormalization(momentum=0))
    critic = toy(layers.Activation("tanh"), policy="mixed_float16")
    step = steps.GameStep(generator, critic, deblur_gan.GAME, None)
    batch = np.random.default_rng(0).integers(256, size=(2, 3, 4, 4, 3), dtype="u1")
    return [*step([tuple(batch)]).values(), *values(step.state)]


def dropout_masks():
    """What two examples keep at each of two steps."""
    learner = toy(layers.Dropout(0.5))

    def objective(images, slots):
        output = learner(images, training=True)
        kept = keras.ops.cast(keras.ops.reshape(output, (1, -1)) != 0, "float32")
        return keras.ops.mean(output), {"kept": keras.ops.transpose(slots) @ kept}

    update = learner.descent(objective, learner.state)
    batch = np.ones((2, 4, 4, 3), "f4"), np.eye(2, dtype="f4")
    return np.vstack([update(*batch)["kept"] for _ in range(2)])


def on_two_devices():
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_visible_devices([], "GPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    yield "classifier", classifier_step()
    yield "game", game_step()
    yield "masks", dropout_masks()
    yield "for one example", backend.local_replicas(most=1)


def watched(network, out, after_step=lambda step: None, **settings):
    """Train, and say how it ended and what this host held after each step."""
    trace, take_step = [], loop.Loop._take_step

    def spy(self, *arguments):
        take_step(self, *arguments)
        trace.append((self.record.step, self.record.phase, values(self.state)))
        after_step(self.record.step)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop.Loop, "_take_step", spy)
        try:
            thervis.train(network, out, **settings)
        except (KeyboardInterrupt, ThervisError) as error:
            return repr(error), trace
    return "finished", trace


def first_launch(data, host):
    def worker_gets(number, at):
        return lambda step: host == "1" and step == at and signal.raise_signal(number)

    with distribution.joined() as hosts:
        yield "classifier", classifier_step(hosts)
    yield "other seed", watched("pi-nmd", "refused", data=data, seed=int(host), **TINY)
    yield "small batch", watched("pi-nmd", "refused", data=data, accumulate=3, **TINY)
    # The chief's clock gains 10 seconds each time that it is read, and the worker's gains 1.
    ticks = iter(range(0, 10_000, 10 if host == "0" else 1))
    loop.time = SimpleNamespace(monotonic=lambda: next(ticks))
    timed = TINY | {"data": data, "minutes": 1, "width": None, "size": 18, "optimizer": "adam"}
    yield "stopped", watched("compact-sr", "timed", worker_gets(signal.SIGINT, 2), **timed)
    yield "timed", watched("compact-sr", "timed", **timed)
    loop.time = time
    kill = worker_gets(signal.SIGKILL, 3)
    yield "killed", watched("pi-nmd", "run", kill, data=data, **ADVERSARIAL)


def second_launch(data, host):
    yield "resumed", watched("pi-nmd", "run", data=data, **ADVERSARIAL)


def start(stack, script, folder, *arguments, environment=()):
    """Run one of the generators above in a new process. Returns a function to await its results."""
    report = folder.parent / "-".join([script.__name__, *arguments[1:]])
    environment = os.environ | {"TMPDIR": str(folder.parent), **dict(environment)}
    command = [sys.executable, __file__, script.__name__, report, *arguments]
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, env=environment))
    stack.callback(process.kill)

    def results():
        assert process.wait(300) in (0, -signal.SIGKILL)
        return pickle.loads(report.read_bytes())

    return results


def start_hosts(stack, script, folders, data):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in (a, b)]}
    for host, folder in enumerate(folders):
        config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": host}})
        environment = {"TF_CONFIG": config, "CUDA_VISIBLE_DEVICES": "", "no_proxy": "127.0.0.1"}
        yield start(stack, script, folder, str(data), str(host), environment=environment)


@pytest.fixture(scope="module")
def runs(dataset, tmp_path_factory):
    """The hosts share a disk until the worker is killed, and then have one each."""
    root = tmp_path_factory.mktemp("hosts")
    for folder in (shared := root / "shared", own := root / "own"):
        folder.mkdir()
    with ExitStack() as stack:
        chief, worker = start_hosts(stack, first_launch, (shared, shared), dataset)
        killed = worker()
        # These fill the seconds that the chief takes to miss the worker.
        devices = start(stack, on_two_devices, own)
        alone = {"classifier": classifier_step(), "game": game_step()}
        first = chief(), killed
        second = [one() for one in [*start_hosts(stack, second_launch, (shared, own), dataset)]]
        hosts = [before | after for before, after in zip(first, second, strict=True)]
        return SimpleNamespace(alone=alone, devices=devices(), hosts=hosts, shared=shared, own=own)


def test_a_classifier_step_on_two_devices_or_hosts_matches_that_on_one(runs):
    for spread in (runs.devices, *runs.hosts):
        ours, theirs = spread["classifier"], runs.alone["classifier"]
        assert ours["devices"] == 2
        assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-5)
        assert distance(ours["momentum"], theirs["momentum"]) < 1e-4
        assert distance(ours["change"], theirs["change"]) < 1e-2


def test_a_game_with_batch_norm_on_two_devices_matches_that_on_one(runs):
    np.testing.assert_allclose(runs.devices["game"], runs.alone["game"], rtol=1e-3, atol=1e-6)


def test_dropout_differs_between_devices_and_between_steps(runs):
    assert len(np.unique(runs.devices["masks"], axis=0)) == 4


def test_no_device_is_used_without_an_example_for_it(runs):
    assert runs.devices["for one example"] is None
    for host in runs.hosts:
        assert "2 devices cannot share 1 example" in host["small batch"][0]


def test_hosts_with_different_settings_are_refused(runs):
    for host in runs.hosts:
        assert "Host 1 differs from the chief in: data, seed" in host["other seed"][0]


def test_one_hosts_interrupt_stops_all_and_the_chiefs_clock_ends_the_run(runs):
    chief, worker = runs.hosts
    assert (chief["stopped"][0], chief["timed"][0]) == ("KeyboardInterrupt()", "finished")
    assert [step for step, *_ in chief["stopped"][1] + chief["timed"][1]][:4] == [1, 2, 3, 4]
    for name in ("stopped", "timed"):
        np.testing.assert_equal(worker[name], chief[name])  # learning rates included


def test_the_job_resumes_after_a_worker_is_killed_and_the_weights_stay_equal(runs):
    chief, worker = runs.hosts
    assert "Another host has stopped" in chief["killed"][0]
    ending, trace = chief["resumed"]
    assert ending == "finished"
    assert [entry[:2] for entry in trace] == [(step, "adversarial") for step in (3, 4, 5)]
    np.testing.assert_equal(trace[0], chief["killed"][1][2])  # The lost step, taken again.
    np.testing.assert_equal(worker["resumed"], chief["resumed"])
    assert distance(trace[-1][2], trace[0][2]) > 0


def test_only_the_chief_writes(runs):
    assert sorted(path.name for path in runs.shared.iterdir()) == ["run", "timed"]
    assert read_tensors(runs.shared / "run" / "last.safetensors", 1)[1]["finished"]
    assert list(runs.own.iterdir()) == []


def test_the_hosts_shares_make_up_the_batches_of_one_host():
    def positions(hosts):
        resumed = SimpleNamespace(
            hosts=hosts,
            task=SimpleNamespace(example=lambda position: (np.array(position),)),
            record=SimpleNamespace(step=4),
            settings=SimpleNamespace(accumulate=2),
            _part=5,
        )
        parts = loop.Loop.parts(resumed)
        return [next(parts)[0] for _ in range(3)]

    shares = [positions(distribution.Hosts(index, 3)) for index in range(3)]
    assert np.hstack(shares).ravel().tolist() == list(range(40, 55))


@pytest.mark.parametrize(
    ("cluster", "task", "outcome"),
    [
        ({"worker": ["a:1"]}, ("worker", 0), (0, 1)),
        ({"worker": ["a:1", "b:1"], "chief": ["c:1"]}, ("worker", 1), (2, 3)),
        ({"worker": ["a:1", "b:1"]}, ("worker", 2), "not in its cluster"),
        ({"worker": ["a:1"], "ps": ["b:1"]}, ("worker", 0), "no use for the role ps"),
        ({"worker": ["a", "b"]}, ("worker", 0), "HOST:PORT"),
        ({"worker": ["a:1", "a:1"]}, ("worker", 0), "twice"),
        (["a:1"], ("worker", 0), "TF_CONFIG cannot be used"),
    ],
)
def test_tf_config_is_checked_before_any_host_is_contacted(cluster, task, outcome, monkeypatch):
    config = {"cluster": cluster, "task": {"type": task[0], "index": task[1]}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    if isinstance(outcome, tuple):
        assert distribution.place_in_cluster() == outcome
    else:
        with pytest.raises(ThervisError, match=outcome):
            distribution.place_in_cluster()


if __name__ == "__main__":
    script, report, *arguments = sys.argv[1:]
    results = {}
    for name, result in globals()[script](*arguments):
        results[name] = result
        Path(report).write_bytes(pickle.dumps(results))
