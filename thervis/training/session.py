"""`thervis.train`: from settings and a folder of images to a run folder."""

import hashlib
import os
import shlex
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from thervis.data.index import index
from thervis.data.pretrained import backbone
from thervis.data.splits import Split, load_split, split
from thervis.errors import ThervisError, listed
from thervis.files import PathLike
from thervis.progress import say
from thervis.store.card import Card
from thervis.store.runs import RunFolder
from thervis.store.weights import Weights, read_weights
from thervis.training.cards import make_card, versions
from thervis.training.distribution import Hosts, joined
from thervis.training.recipes import NETWORKS, kind_read, resolve
from thervis.training.settings import Settings


def train(network: str, out: PathLike, config: PathLike | None = None, **given: Any) -> Path:
    """Train a network, or resume it, in the run folder `out`, which `thervis.load` accepts.

    Keyword arguments are settings, such as `data`, `minutes` or `start_from`.
    """
    settings = resolve(network, Path(config) if config else None, **given)
    keep_freed_memory()
    with joined() as hosts, hosts.workplace(Path(out)) as place:
        _train(settings, RunFolder(place), hosts)
    return Path(out)


def keep_freed_memory() -> None:
    """Have TensorFlow, if it has not started yet, reuse its CPU memory from step to step.

    By default it hands each large tensor back to the system, which then has to clear it again.
    """
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(2**24))  # in place of 64 GB


def _train(settings: Settings, folder: RunFolder, hosts: Hosts) -> None:
    folder.check(settings.to_dict())
    parent = _parent(settings)
    wanted = NETWORKS[settings.network].backbone
    pretrained = backbone(wanted) if wanted and settings.pretrained else None
    parts = _split(settings, folder)
    card = make_card(settings, parts, parent.card if parent else None)
    if card.is_fitted and not settings.steps:
        raise ThervisError(
            f"{settings.network} is fitted to each photo. Give its iterations with --steps."
        )
    hosts.require_same(_essentials(card, parts))

    # Only now is it worth waiting for TensorFlow.
    from thervis import backend
    from thervis.training import fitting, probe
    from thervis.training.assembly import Assembly
    from thervis.training.tasks import make_task

    device = backend.device()
    policy = device.fastest_policy if settings.precision == "auto" else settings.precision
    if len(set(hosts.exchange(policy))) > 1:
        policy = "float32"  # which every kind of host has
    has_steps = not (card.is_fitted or card.backbone)
    replicas = hosts.replicas(settings.batch // settings.accumulate) if has_steps else None
    devices = f"{replicas.count} x {device.name}" if replicas else device.name
    facts = {
        "command": _command(card),
        "device": f"{devices}, {os.process_cpu_count()} CPU cores",
        "backend": backend.name(),
        "precision": policy,
        "versions": versions(),
    }
    card = replace(card, training=card.training | facts)
    head = probe.Probe(settings, card) if card.backbone else None
    assembly = Assembly(settings, card, policy, parent, pretrained, hosts) if has_steps else None
    with folder.claim(settings.to_dict(), facts), backend.compiling(settings.compiled):
        parts.save(folder.split)
        say(
            f"Training {settings.network} ({settings.recipe}) on {devices} in {policy}: "
            f"{len(parts.train)} images, {len(parts.validation)} to validate, "
            f"{len(parts.test)} kept for testing."
        )
        if assembly is not None:
            loop = assembly.loop(parts, folder)
            loop.run()
            if card.builder == "omncnn" and hosts.is_chief:
                fitting.fit_machine_head(loop.task, settings.batch, folder)
        elif not hosts.is_chief:
            say(f"The chief fits {settings.network} by itself.")
        elif head:
            head.fit(parts, folder)
        else:
            task = make_task(settings, card, parts, folder.cache)
            fitting.choose_iterations(card, task, settings.steps or 1, folder)
        folder.clear_cache()


def _essentials(card: Card, parts: Split) -> dict[str, Any]:
    """What hosts must have in common. Their paths may differ."""
    images = repr([(item.digest, item.label) for item in parts.train]).encode()
    return card.training["settings"] | {
        "data": hashlib.sha256(images).hexdigest(),
        "the network": [card.builder, card.arguments],
        **{f"{name}'s version": version(name) for name in ("thervis", "keras")},
    }


def _parent(settings: Settings) -> Weights | None:
    if settings.start_from is None:
        return None
    parent, network = read_weights(settings.start_from), NETWORKS[settings.network]
    if network.frozen or parent.card.backbone:
        raise ThervisError("A dinov2 head is always fitted afresh. Leave out --from.")
    if (parent.card.task, set(parent.card.streams)) != (network.task, set(network.streams)):
        raise ThervisError(
            f"{settings.start_from} is made to {parent.card.task} "
            f"{' and '.join(parent.card.streams)} images, so it cannot start {settings.network}."
        )
    return parent


def _split(settings: Settings, folder: RunFolder) -> Split:
    roots = [Path(one) for one in settings.data]
    if inside := [root for root in roots if folder.path.resolve().is_relative_to(root)]:
        raise ThervisError(
            f"{folder.path} lies inside the dataset {inside[0]}. Choose another --out."
        )
    items = index(roots, kind_read(settings)).require_sound().items
    if folder.split.exists():
        return load_split(folder.split, items, whole=True)
    if settings.split:
        parts = load_split(Path(settings.split), items)
    else:
        by_group = settings.split_by == "group"
        parts = split(
            items, settings.fold, settings.folds, settings.validation, settings.seed, by_group
        )
    if NETWORKS[settings.network].task != "classify" and not (parts.train and parts.validation):
        raise ThervisError(
            f"Too few distinct images in {listed(roots)} to set some aside for validation. "
            "Give at least three that are not copies of each other or in one group."
        )
    return parts


def _command(card: Card) -> str:
    """The command that repeats a run, given the card's settings as settings.toml."""
    settings = card.training["settings"]
    words = ["thervis", "train", settings["network"], "--data", *settings["data"]]
    return shlex.join([*words, "--config", "settings.toml", "--out", "run"])
