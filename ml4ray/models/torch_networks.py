"""AutoGluon's PyTorch networks as families, so that a worker with a GPU can fit them."""

from typing import Any

from autogluon.tabular.models import NNFastAiTabularModel, TabularNeuralNetTorchModel

from ml4ray.models.family import Family


class _TorchFamily(Family):
    stops_on_time = True
    pads_classes = False  # a network has an output for every class, seen or not

    def cached(self, key: Any, build: Any) -> Any:
        return build()  # a network makes one fit on a fold, so a cache would only take memory


class TorchNetwork(_TorchFamily, TabularNeuralNetTorchModel):
    """The spec NN_TORCH."""


class FastaiNetwork(_TorchFamily, NNFastAiTabularModel):
    """The spec FASTAI."""

    def save(self, path: str | None = None, verbose: bool = True) -> str:
        if path:  # AutoGluon writes the network to the model's own folder, whatever it is given
            self.set_contexts(path)
        return super().save(path, verbose)
