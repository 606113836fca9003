"""A persistent worker that trains a small network for each request.

Usage: python3 trainings.py STEPS PART, where it first takes that PART of the card's memory.
"""

import json
import os
import sys

import torch  # type: ignore[import-not-found]

steps, part = int(sys.argv[1]), float(sys.argv[2])
ballast = torch.empty(int(part * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device="cuda")


def has_learnt(seed: int) -> bool:
    torch.manual_seed(seed)
    x = torch.randn(256, 32, device="cuda")
    y = x.sum(dim=1, keepdim=True).sin()
    layers = [torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1)]
    model = torch.nn.Sequential(*layers).cuda()
    losses = []
    for _ in range(steps):
        loss = (model(x) - y).square().mean()
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        for weight, gradient in zip(model.parameters(), gradients):
            weight.data -= 0.05 * gradient
        losses.append(loss.detach())
    return bool(losses[-1] < losses[0])


with open(int(os.environ["HETMR_RESULT_FD"]), "w") as answers:
    for line in sys.stdin:
        learnt = has_learnt(json.loads(line)["seed"])
        print(json.dumps({"learnt": int(learnt)}), file=answers, flush=True)
