from torch import nn

from .blocks import Fusion, mean_token


class Probe(Fusion):
    def __init__(self, spec, title, image_width):
        super().__init__()
        self.l = nn.Linear(image_width, spec.outputs)

    def forward(self, s, i):
        return self.l(i[:, 0])

    def summarise(self, states):
        return mean_token(states)[:, None]
