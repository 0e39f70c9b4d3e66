"""The network that scores steps in DR-DSN and in SUM-GAN."""

from torch import Tensor, nn


class Selector(nn.Module):
    """A bidirectional LSTM that gives each step a logit."""

    def __init__(self, width: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, hidden, layers, bidirectional=True)
        self.output = nn.Linear(2 * hidden, 1)

    def forward(self, features: Tensor) -> Tensor:
        states, _ = self.lstm(features)
        return self.output(states).squeeze(1)
