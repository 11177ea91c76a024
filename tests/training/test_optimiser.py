import copy

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import CosineAnnealingLR, MultiStepLR, StepLR

from sdgbench.orchestrator.planning.plan import make_plan
from sdgbench.orchestrator.recipe import Recipe
from sdgbench.orchestrator.training.optimiser import Optimiser


@pytest.mark.parametrize(
    ("table", "epochs", "rates", "options", "scheduler"),
    [
        ("table-01", 50, (0.001, 0.001), {"weight_decay": 5e-4}, lambda sgd: CosineAnnealingLR(sgd, 50)),
        ("table-10", 30, (0.004, 0.004), {"weight_decay": 5e-4}, lambda sgd: StepLR(sgd, 24)),
        (
            "table-03",
            100,
            (0.1, 0.1),
            {"weight_decay": 5e-4, "nesterov": True},
            lambda sgd: CosineAnnealingLR(sgd, 100),
        ),
        ("table-07", 60, (0.01, 0.05), {"weight_decay": 1e-5}, lambda sgd: StepLR(sgd, 20)),
        ("table-08", 105, (0.1, 0.1), {"weight_decay": 1e-4}, lambda sgd: MultiStepLR(sgd, [30, 60, 90, 100])),
    ],
)
def test_the_published_recipes_step_as_torchs_own_would(table, epochs, rates, options, scheduler):
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)).double()
    theirs = copy.deepcopy(ours)
    optimiser = Optimiser(ours.parameters(), ours[1], Recipe(**make_plan([table]).runs[0].spec.recipe.settings), epochs)
    groups = [{"params": layer.parameters(), "lr": rate} for layer, rate in zip(theirs, rates, strict=True)]
    sgd = torch.optim.SGD(groups, momentum=0.9, **options)
    schedule = scheduler(sgd)
    for epoch in range(epochs):
        x = torch.randn(4, 2, dtype=torch.float64)
        sgd.zero_grad()
        for net in (ours, theirs):
            net(x).square().mean().backward()
        optimiser.step(epoch)
        sgd.step()
        schedule.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-12, rtol=0)
