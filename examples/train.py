"""Fits a linear model to stored tensors with PyTorch, and resumes from a checkpoint on the way."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch

import blocktensor as bt


def main(folder: Path) -> None:
    inputs = np.random.default_rng(0).normal(size=(10_000, 4)).astype(np.float32)
    source = {
        "x": bt.from_array(folder / "x", inputs),
        "y": bt.from_array(folder / "y", inputs @ np.float32([[1.5], [-2], [0.5], [3]])),
    }
    train_ids, validation_ids = bt.RowIds(len(inputs)).random_split(0.9, 0.1, seed=1)
    train = bt.Loader(source, batch_size=128, shuffle=True, seed=1, ids=train_ids)
    validation = bt.Loader(source, batch_size=500, ids=validation_ids)

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def loss_on(batch: bt.Batch) -> torch.Tensor:
        return torch.nn.functional.mse_loss(model(batch.data["x"]), batch.data["y"])

    def step(batch: bt.Batch) -> None:
        optimizer.zero_grad()
        loss_on(batch).backward()
        optimizer.step()

    # Stop early, as a preempted job would. A real one saves the model and the optimizer too.
    for number, batch in enumerate(train.iter_torch_batches()):
        step(batch)
        if number == 30:
            (folder / "loader.json").write_text(json.dumps(train.state_dict()))
            break

    train.load_state_dict(json.loads((folder / "loader.json").read_text()))
    for epoch in range(train.epoch, 3):
        train.set_epoch(epoch)
        for batch in train.iter_torch_batches():
            step(batch)
        loss = np.mean([loss_on(batch).item() for batch in validation.iter_torch_batches()])
        print(f"epoch {epoch}: validation loss {loss:.6f}, {train.stats().batches} batches")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
