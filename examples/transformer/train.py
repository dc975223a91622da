"""Trains a little transformer twice under `torch.compile`: with PyTorch's RMSNorm and cross-entropy,
and with ones made of warpfold's reductions. It prints both losses, and fails if they part.

The task is to repeat a few random tokens, so it needs no data.
"""

import argparse
import sys
from collections.abc import Callable

import torch
import warpfold
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, WIDTH, HEADS = 64, 32, 2
BATCH, PERIOD, LENGTH = 32, 4, 16
EPSILON = 1e-6
# The relative difference that the two losses may have. They differ only by rounding.
TOLERANCE = 1e-3

Norm = Callable[[Tensor, Tensor], Tensor]
Loss = Callable[[Tensor, Tensor], Tensor]


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    mean_square = warpfold.sumsq(x, dim=-1, keepdim=True) / x.shape[-1]
    return x * torch.rsqrt(mean_square + EPSILON) * weight


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    chosen = logits.gather(-1, targets[:, None])[:, 0]
    return warpfold.mean(warpfold.logsumexp(logits, dim=-1) - chosen)


def stock_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


class Block(nn.Module):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        self.norm = norm
        self.attention_gain = nn.Parameter(torch.ones(WIDTH))
        self.query_key_value = nn.Linear(WIDTH, 3 * WIDTH)
        self.attention_out = nn.Linear(WIDTH, WIDTH)
        self.mlp_gain = nn.Parameter(torch.ones(WIDTH))
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.query_key_value(self.norm(x, self.attention_gain))
        query, key, value = heads.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.attention_out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm(x, self.mlp_gain))


class Transformer(nn.Module):
    def __init__(self, layers: int, norm: Norm, loss: Loss) -> None:
        super().__init__()
        self.norm, self.loss = norm, loss
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.blocks = nn.Sequential(*(Block(norm) for _ in range(layers)))
        self.gain = nn.Parameter(torch.ones(WIDTH))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss of predicting each token from those before it."""
        x = self.blocks(self.embedding(tokens[:, :-1]) + self.positions)
        logits = self.head(self.norm(x, self.gain))
        return self.loss(logits.flatten(0, 1), tokens[:, 1:].flatten())


def train(norm: Norm, loss: Loss, options: argparse.Namespace) -> list[float]:
    """The loss at each step. Every run starts from the same weights and sees the same batches."""
    torch.manual_seed(0)
    model = Transformer(options.layers, norm, loss).to(options.device)
    compiled = torch.compile(model, fullgraph=True, mode=options.mode)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
    losses = []
    for _ in range(options.steps):
        tokens = torch.randint(VOCABULARY, (BATCH, PERIOD))[:, torch.arange(LENGTH + 1) % PERIOD]
        optimizer.zero_grad()
        value = compiled(tokens.to(options.device))
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument(
        "--mode", default="default", help="torch.compile's, such as reduce-overhead"
    )
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    if options.steps < 10:
        parser.error("it takes at least 10 steps to see the loss fall")

    stock = train(stock_rms_norm, functional.cross_entropy, options)
    ours = train(rms_norm, cross_entropy, options)
    print("step   PyTorch  warpfold")
    for step in [*range(0, options.steps - 1, 10), options.steps - 1]:
        print(f"{step:4} {stock[step]:9.5f} {ours[step]:9.5f}")
    differences = torch.tensor(ours, dtype=torch.float64) / torch.tensor(stock) - 1
    print(f"greatest relative difference: {(gap := differences.abs().max().item()):.1e}")
    if not gap <= TOLERANCE:
        sys.exit("the losses have parted")
    if not ours[-1] < ours[0]:
        sys.exit("the loss has not fallen")


if __name__ == "__main__":
    main()
