"""The training loop, for any task, on the CPU, one GPU or several."""

import logging
import time
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast, gather_object, send_to_device
from rich.console import Console
from rich.progress import Progress
from torch import Tensor
from torch.utils.data import default_collate
from torch.utils.tensorboard import SummaryWriter

from inpaintrt.errors import InputError
from inpaintrt_train.checkpoint import save_checkpoint
from inpaintrt_train.data.batches import iterate_batches
from inpaintrt_train.data.dataset import Batch, SeededDataset
from inpaintrt_train.dead_channels import reset_dead_channels
from inpaintrt_train.errors import TrainingDivergedError
from inpaintrt_train.evaluation.sheets import make_contact_sheet, save_sheet, to_uint8_images
from inpaintrt_train.optimizer import make_optimizer, set_learning_rates
from inpaintrt_train.run_directory import RunDirectory
from inpaintrt_train.task import Losses, Task

log = logging.getLogger("inpaintrt.train")
_LOG_INTERVAL = 20  # steps
_PREVIEW_BATCH_SIZE = 8  # samples on a sheet, and in a search for dead channels
_CHANNEL_RESET_END = 0.7  # fraction of a run; a channel reset later would not converge in the EMA weights


@dataclass(frozen=True)
class TrainerOptions:
    """Options that change the speed of a run, but not its objective."""

    precision: str = "auto"  # auto, no, bf16 or fp16
    worker_count: int | None = None
    save_seconds: float = 120.0
    compile: bool = False


def _select_precision() -> str:
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


class Trainer:
    """Trains `task` on `dataset`, and resumes from `output_directory` if that holds a run.

    `labels` are stored with the settings, and identify the architecture and the preset.
    """

    def __init__(
        self,
        task: Task,
        dataset: SeededDataset,
        preview_dataset: SeededDataset,
        output_directory: Path,
        options: TrainerOptions,
        labels: dict[str, str],
    ) -> None:
        self.task, self.dataset, self.config, self.options = task, dataset, task.config, options
        self.run = RunDirectory(output_directory)
        self.settings = labels | task.network.config.model_dump() | self.config.model_dump()
        self.accelerator = Accelerator(
            cpu=not torch.cuda.is_available(),
            mixed_precision=_select_precision() if options.precision == "auto" else options.precision,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
        )
        self.preview_batch = self._load_preview_batch(preview_dataset, 0)

        task.to(device=self.accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema_network = deepcopy(task.network).requires_grad_(False).eval()
        self.generator_parameters = [x for name, x in task.named_parameters() if not name.startswith("discriminators.")]
        optimizer = make_optimizer(self.generator_parameters, list(task.discriminators.parameters()), self.config)
        self.model, self.optimizer = self.accelerator.prepare(task.train(), optimizer)
        torch.backends.cudnn.benchmark = True
        if options.compile:
            task.compile(dynamic=False)
        self.step, self.seconds = 0, 0.0
        self._restore_state()

    def train(self) -> None:
        """Run until the step or time limit. Raises TrainingDivergedError if a loss or parameter is not finite."""
        is_main = self.accelerator.is_main_process
        writer = SummaryWriter(self.run.path / "tensorboard", purge_step=self.step + 1) if is_main else None
        save_time = step_time = time.monotonic()
        with Progress(console=Console(stderr=True), disable=not is_main) as progress_bar:
            row = progress_bar.add_task("training", total=1.0)
            batches = iterate_batches(self.dataset, self.step, self.accelerator, self.options.worker_count)
            first_step = self.step + 1
            while (progress := self._get_progress()) < 1:
                losses = self._run_step(next(batches), progress)
                now = time.monotonic()
                if self.step > first_step:  # the first step includes loading and compilation
                    self.seconds += now - step_time
                step_time = now
                if writer and (self.step % _LOG_INTERVAL == 0 or self.step == 1):
                    for name, value in losses.items():
                        writer.add_scalar(f"loss/{name}", value.item(), self.step)
                    description = f"step {self.step}, loss {losses['total']:.3f}"
                    progress_bar.update(row, completed=progress, description=description)
                if self._is_true_on_any_process(now - save_time >= self.options.save_seconds):
                    self._save_state(writer)
                    save_time = time.monotonic()
            progress_bar.update(row, completed=1.0)
        self._save_state(writer)
        if writer:
            writer.close()
        # Release the DDP wrapper first. As the process group's last owner, it would wait for threads that need its GIL.
        del self.model
        self.accelerator.free_memory()
        self.accelerator.end_training()

    def _get_progress(self) -> float:
        """Return the elapsed fraction of the nearer limit, which is the same on every process."""
        steps, minutes = self.config.steps, self.config.minutes
        step_fraction = 0.0 if steps is None else self.step / steps if steps else 1.0
        return max(step_fraction, self._reduce_mean(self.seconds) / 60 / minutes if minutes else 0.0)

    def _reduce_mean(self, value: float) -> float:
        if self.accelerator.num_processes == 1:
            return value
        return float(self.accelerator.reduce(torch.tensor(value, device=self.accelerator.device), "mean"))

    def _is_true_on_any_process(self, condition: bool) -> bool:
        return self._reduce_mean(float(condition)) > 0

    def _run_step(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        interval = self.config.channel_reset_interval
        if interval and self.step % interval == 0 and progress < _CHANNEL_RESET_END:
            self._reset_dead_channels()
        set_learning_rates(self.optimizer, self.config, self.step, progress)

        batch = self.dataset.augment_batch(batch, self.step)
        # A downscaled batch is rare, so it runs eagerly instead of costing a second compilation.
        eager = self.options.compile and self.dataset.is_downscaled(self.step)
        with torch.compiler.set_stance("force_eager") if eager else nullcontext():
            losses: Losses = self.model(batch, progress >= self.config.feature_loss_start)
        generator_loss = self._sum_generator_losses(losses, progress)
        total_loss = generator_loss + sum(losses.discriminator.values())
        # Reading a value synchronizes a GPU. A non-finite loss propagates to the weights, so a later check finds it.
        check = self.accelerator.device.type == "cpu" or (self.step + 1) % _LOG_INTERVAL == 0
        if check and self._is_true_on_any_process(not total_loss.isfinite()):
            raise self._make_divergence_error("the loss")

        self.accelerator.backward(total_loss)
        if self.config.max_gradient_norm:
            self.accelerator.clip_grad_norm_(self.generator_parameters, self.config.max_gradient_norm)
        with self.accelerator.autocast():  # Muon's matrix products need little precision
            self.optimizer.step()
        self.optimizer.zero_grad()
        self.step += 1
        self._update_ema()
        return {
            name: x.detach()
            for name, x in (losses.generator | losses.discriminator | {"total": generator_loss}).items()
        }

    def _sum_generator_losses(self, losses: Losses, progress: float) -> Tensor:
        weights = self.task.get_loss_weights(progress)
        if missing := losses.generator.keys() - weights.keys():
            raise InputError(f"loss_weights has no entry for {', '.join(sorted(missing))}: add one, or 0 to disable it")
        return torch.as_tensor(sum(weights[name] * value for name, value in losses.generator.items()))

    def _load_preview_batch(self, dataset: SeededDataset, first_index: int) -> Batch:
        """Return a small batch that is the same on every process."""
        samples = [dataset[first_index + offset] for offset in range(_PREVIEW_BATCH_SIZE)]
        return send_to_device(default_collate(samples), self.accelerator.device)

    def _reset_dead_channels(self) -> None:
        network, batch = self.task.network, self._load_preview_batch(self.dataset, self.step)
        reset_dead_channels(network, lambda: self.task.render_previews(network, batch), self.step)
        broadcast([parameter.data for parameter in network.parameters()])  # devices may round differently

    def _make_divergence_error(self, subject: str) -> TrainingDivergedError:
        path = self.run.checkpoint_path
        outcome = f"{path} is the last good checkpoint" if path.exists() else "nothing was saved"
        return TrainingDivergedError(
            f"{subject} is not finite at step {self.step + 1}; {outcome}. Start a new run with a lower learning_rate"
        )

    @torch.no_grad()
    def _update_ema(self) -> None:
        """`torch.optim.swa_utils.AveragedModel` is not used: it synchronizes the device on every update."""
        weight = 1 - min(
            self.config.ema_decay, self.step / (self.step + 20)
        )  # the warm-up discards the initial weights
        network = self.task.network
        torch._foreach_lerp_(list(self.ema_network.parameters()), list(network.parameters()), weight)
        for average, current in zip(self.ema_network.buffers(), network.buffers(), strict=True):
            average.lerp_(current, weight) if average.is_floating_point() else average.copy_(current)

    def _save_state(self, writer: SummaryWriter | None) -> None:
        with torch.no_grad():
            previews = self.task.render_previews(self.ema_network, self.preview_batch)
        if not all(x.isfinite().all() for x in (*previews, *self.task.parameters())):
            raise self._make_divergence_error("the network")
        on_gpu = self.accelerator.device.type == "cuda"
        random_states = gather_object([torch.get_rng_state()])
        cuda_random_states = gather_object([torch.cuda.get_rng_state()]) if on_gpu else []
        if writer is None:
            return
        scaler = self.accelerator.scaler
        state = {
            "step": self.step,
            "seconds": self.seconds,
            "task": self.task.state_dict(),
            "ema_network": self.ema_network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": scaler.state_dict() if scaler else {},
            "random": random_states,
            "cuda_random": cuda_random_states,
        }
        self.run.save_state(self.settings, state)
        save_checkpoint(self.ema_network, self.run.checkpoint_path)

        sheet = make_contact_sheet([to_uint8_images(row) for row in previews])
        save_sheet(sheet, self.run.path / "samples" / f"{self.step:08d}.jpg")
        writer.add_image("samples", sheet, self.step, dataformats="HWC")
        writer.flush()
        log.info("saved step %d after %.1f minutes", self.step, self.seconds / 60)

    def _restore_state(self) -> None:
        state = self.run.load_state(self.settings)
        if state is None:
            return
        self.step, self.seconds = state["step"], state["seconds"]
        self.task.load_state_dict(state["task"])
        self.ema_network.load_state_dict(state["ema_network"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        rank = self.accelerator.process_index
        torch.set_rng_state(state["random"][rank % len(state["random"])])
        if self.accelerator.device.type == "cuda" and (cuda_states := state.get("cuda_random")):
            torch.cuda.set_rng_state(cuda_states[rank % len(cuda_states)])
        log.info("resumed at step %d", self.step)
