import torch
from torch import nn

from inpaintrt_train.config import TrainingConfig
from inpaintrt_train.optimizer import make_optimizer, set_learning_rates

CONFIG = TrainingConfig(size=32, batch_size=1, steps=1, optimizer="muon", learning_rate=0.1, loss_weights={})


def test_batched_muon_orthogonalizes_each_gradient_separately():
    torch.manual_seed(0)
    parameters = [nn.Parameter(torch.zeros(16, 8, 3, 3)) for _ in range(3)]
    gradients = [torch.randn(16, 8, 3, 3) * scale for scale in (1e-3, 1, 1e3)]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    optimizer = make_optimizer(parameters, [], CONFIG)
    set_learning_rates(optimizer, CONFIG, 0, 0.0)
    optimizer.step()
    for parameter, gradient in zip(parameters, gradients, strict=True):
        left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
        expected = -0.1 * 0.2 * 72**0.5 * left @ right
        assert (parameter.flatten(1) - expected).norm() < 0.3 * expected.norm()  # five iterations are approximate


def test_only_the_generator_learning_rate_decays():
    config = CONFIG.model_copy(update={"decay_learning_rate": True})
    optimizer = make_optimizer([nn.Parameter(torch.zeros(1))], [nn.Parameter(torch.zeros(1))], config)
    rates = []
    for step, progress in ((0, 0.0), (100, 0.2), (500, 1.0)):
        set_learning_rates(optimizer, config, step, progress)
        rates.append([group["lr"] for group in optimizer.param_groups[1:]])
    torch.testing.assert_close(rates, [[0.002, 2e-4], [0.1, 2e-4], [0.001, 2e-4]])
