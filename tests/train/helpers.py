import json

import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def format_settings(**values):
    return [part for name, value in values.items() for part in ("--set", f"{name}={json.dumps(value)}")]


def read_loss_curves(run):
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    return {
        tag.removeprefix("loss/"): [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    }


def assert_runs_match(first, second, tolerance):
    """Compare the EMA weights, and the weights of the generator and the discriminators."""
    for load in (
        lambda run: load_file(run / "generator.safetensors"),
        lambda run: torch.load(run / "state.pt")["task"],
    ):
        torch.testing.assert_close(load(first), load(second), rtol=0, atol=tolerance)
