"""The optimizers: Adam as in the papers, or Muon, which learns more per step in short runs."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from inpaintrt_train.config import TrainingConfig

_MOMENTUM = 0.95


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps towards the nearest semi-orthogonal matrices (Jordan et al. 2024)."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class MuonAdam(torch.optim.AdamW):
    """AdamW, except that groups marked `muon` take orthogonalized steps.

    `torch.optim.Muon` rejects convolution kernels. timm's Muon iterates in bfloat16, one matrix at a time, which takes
    twice as long on a CPU without bfloat16 instructions.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"] if group.get("muon") else ():
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._apply_muon(parameters, group["lr"], group["weight_decay"])
        super().step()

    def _apply_muon(self, parameters: list[Any], learning_rate: float, weight_decay: float) -> None:
        """Update parameters of one shape as a batch, and clear their gradients so that AdamW skips them."""
        gradients = [parameter.grad for parameter in parameters]
        for parameter in parameters:
            parameter.grad = None
            if not self.state[parameter]:  # AdamW expects a step when it loads a state
                self.state[parameter].update(momentum=torch.zeros_like(parameter), step=torch.zeros(()))
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        directions = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))

        matrices = _orthogonalize(directions.flatten(2))
        scale = 0.2 * max(matrices.shape[1:]) ** 0.5  # gives a step the size of Adam's
        torch._foreach_mul_(parameters, 1 - learning_rate * weight_decay)
        torch._foreach_add_(parameters, matrices.reshape(directions.shape).unbind(), alpha=-learning_rate * scale)


def make_optimizer(
    generator_parameters: list[nn.Parameter], discriminators: list[nn.Parameter], config: TrainingConfig
) -> MuonAdam:
    def uses_muon(weight: Tensor) -> bool:
        return config.optimizer == "muon" and weight.ndim > 1 and min(weight.flatten(1).shape) >= 16

    groups: list[dict[str, Any]] = [
        {
            "params": [p for p in generator_parameters if uses_muon(p)],
            "muon": True,
            "weight_decay": config.weight_decay,
        },
        {"params": [p for p in generator_parameters if not uses_muon(p)]},
        {"params": discriminators, "discriminator": True, "betas": config.discriminator_betas or config.betas},
    ]
    return MuonAdam(groups, betas=config.betas, weight_decay=0.0)


def set_learning_rates(optimizer: torch.optim.Optimizer, config: TrainingConfig, step: int, progress: float) -> None:
    warmup = min((step + 1) / 50, 1.0)
    scale = warmup * min(1.0, (1 - progress) / 0.7 + 0.01) if config.decay_learning_rate else 1.0
    for group in optimizer.param_groups:
        group["lr"] = config.discriminator_learning_rate if group.get("discriminator") else config.learning_rate * scale
