"""The format versions of checkpoints and runs, and the upgrades from each earlier version."""

import json
import re

from inpaintrt.artifacts.migrations import Document, StoredFormat

_RENAMED_SETTINGS = {
    "batch": "batch_size",
    "reuse": "sample_reuse",
    "rate": "learning_rate",
    "critic_rate": "discriminator_learning_rate",
    "critic_width": "discriminator_width",
    "anneal": "decay_learning_rate",
    "clip": "max_gradient_norm",
    "revive_every": "channel_reset_interval",
    "ema": "ema_decay",
    "weights": "loss_weights",
    "detail_from": "feature_loss_start",
    "detail_share": "feature_loss_batch_fraction",
    "procedural": "procedural_fraction",
    "discount_floor": "min_discount",
    "reconstruction_share": "reconstruction_fraction",
    "strangers": "mismatched_reference_fraction",
}


def rename_setting(name: str) -> str:
    """Return the current name of a setting of run format 1. Any other name is returned unchanged."""
    field, dot, key = name.partition(".")
    return _RENAMED_SETTINGS.get(field, field) + dot + key


def _pop_architecture(kind: str, config: Document) -> str:
    """Version 1 had one architecture per kind, and a `compact` flag in the scene and face configs."""
    if "compact" not in config:
        return kind
    return f"{kind}-compact" if config.pop("compact") else f"{kind}-paper"


def _migrate_checkpoint_from_1(metadata: Document) -> Document:
    config = json.loads(metadata["config"])
    architecture = _pop_architecture(metadata["kind"], config)
    return metadata | {"architecture": architecture, "config": json.dumps(config)}


def _migrate_run_from_1(state: Document) -> Document:
    settings = {rename_setting(name): value for name, value in state["settings"].items()}
    if "compact" in settings:
        settings["preset"] = "edge" if settings["compact"] else "paper"
    settings["architecture"] = _pop_architecture(settings["kind"], settings)
    task = {re.sub(r"\bcritic(?=s?\.)", "discriminator", key): tensor for key, tensor in state["task"].items()}
    for group in state["optimizer"]["param_groups"]:
        group["discriminator"] = group.pop("critic", False)
    ema_network = state.pop("average")
    return state | {"settings": settings, "task": task, "ema_network": ema_network}


CHECKPOINT_FORMAT = StoredFormat("checkpoint", (_migrate_checkpoint_from_1,))
RUN_FORMAT = StoredFormat("run", (_migrate_run_from_1,))
