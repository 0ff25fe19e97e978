"""Runs the graphs in this process, for `classify` and for platforms with no Triton."""

from ..errors import InferenceFailed
from ..settings import Settings
from .card import Part
from .engine import InProcessEngine
from .graph import Graph
from .pieces import Tensors, by_row
from .repository import Repository


class LocalEngine(InProcessEngine):
    def __init__(self, settings: Settings) -> None:
        self._precision = settings.precision
        self._repository = Repository(settings.repository)
        self._graphs: dict[Part, Graph] = {}
        super().__init__(self._repository.require(settings.model))

    def _run(self, part: Part, inputs: Tensors) -> Tensors:
        try:
            # Loaded on first use, so a file of titles never pays for the image graph.
            if part not in self._graphs:
                path = self._repository.graph_file(self._card, part)
                self._graphs[part] = Graph(path, self._precision)
            return by_row(self._graphs[part], inputs)
        except RuntimeError as error:
            raise InferenceFailed(str(error)) from error
