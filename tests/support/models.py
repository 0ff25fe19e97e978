"""Runs commands in this process, which saves importing torch each time."""

from feedsift.commands.main import app

from . import tiny


def command(*arguments):
    return app([str(argument) for argument in arguments], standalone_mode=False)


class Workshop:
    """Trains and exports tiny models in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.encoders, self.data = folder / "encoders", folder / "data"
        self.repository = folder / "model_repo"
        tiny.write_encoders(self.encoders)
        tiny.write_dataset(self.data)

    def train(self, name, model, *flags, **changes):
        out = self.folder / f"{name}.safetensors"
        options = tiny.options(self.encoders, model, out=out, **changes)
        command("train", self.data, "--ordinary", self.data / "ordinary", *options, *flags)
        return out

    def export(self, checkpoint, name, repository=None):
        command("export", checkpoint, "--name", name, "--model-repo", repository or self.repository)
