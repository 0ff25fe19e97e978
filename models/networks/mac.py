"""MAC: each step attends to some words (control), reads the image, and updates a memory."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from feedsift.models.spec import Spec

from .blocks import AttentionHook, Fusion, attention_bias, classifier, or_blank, token_mask
from .title_encoder import TitleEncoder


class MacCell(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.intent = nn.Linear(2 * width, width)
        self.word_score = nn.Linear(width, 1)
        self.recall = nn.Linear(width, width)
        self.compare = nn.Linear(2 * width, width)
        self.cell_score = nn.Linear(width, 1)
        self.write = nn.Linear(2 * width, width)

    def forward(
        self,
        control: Tensor,
        memory: Tensor,
        step: Tensor,
        words: Tensor,
        bias: Tensor,
        cells: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        intent = self.intent(torch.cat([control, step], -1))
        on_words = (self.word_score(intent * words) + bias).softmax(1)
        control = (on_words * words).sum(1, keepdim=True)
        related = elu(self.compare(torch.cat([self.recall(memory) * cells, cells], -1)))
        on_cells = self.cell_score(control * related).softmax(1)
        read = (on_cells * cells).sum(1, keepdim=True)
        memory = self.write(torch.cat([read, memory], -1))
        return control, memory, on_words * on_cells.transpose(1, 2)


class Mac(Fusion):
    layout = "grid"

    def __init__(self, spec: Spec, title: TitleEncoder, image_width: int) -> None:
        super().__init__()
        width = spec.width or 512
        self.words = nn.Linear(title.width, width)
        self.cells = nn.Linear(image_width, width)
        self.steps = nn.ModuleList(nn.Linear(width, width) for _ in range(spec.depth or 4))
        self.cell = MacCell(width)
        self.output = nn.Linear(2 * width, width)
        self.classifier = classifier(width, spec)

    def forward(self, states: Tensor, image: Tensor | None) -> Tensor:
        words = self.words(states)
        bias = attention_bias(token_mask(states))[:, 0, 0, :, None]
        cells = elu(self.cells(or_blank(image, states, self.cells.in_features)))
        control = title = words[:, :1]
        memory = torch.zeros_like(title)
        for step in self.steps:
            control, memory, _ = self.cell(control, memory, step(title), words, bias, cells)
        return self.classifier(elu(self.output(torch.cat([memory, title], -1)))[:, 0])

    def attention_hooks(self) -> list[AttentionHook]:
        return [(self.cell, lambda output: output[2])]
