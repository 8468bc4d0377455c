"""Each rank trains with nncc and with DistributedDataParallel, and compares the two."""

import copy

import nncc
import pytest
import torch
import torch.distributed as dist
from torch import nn
from twins import noise, regression, train_in_pytorch

dist.init_process_group("gloo")
# The ranks start with other weights, and have other data.
torch.manual_seed(dist.get_rank())
module = regression(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
twin, batches = copy.deepcopy(module), noise(20, 6, 4)
ours, theirs = (torch.optim.SGD(each.parameters(), 0.05, 0.9) for each in (module, twin))
parallel = nn.parallel.DistributedDataParallel(twin)
expected = train_in_pytorch(parallel, theirs, batches, int, clip_norm=0.5)

trainer = nncc.torch.Trainer(module, ours, batches[0], clip_norm=0.5, threads=1)
with pytest.raises(nncc.DataError, match="loss"):
    trainer.step(x=batches[0]["x"] / dist.get_rank())
torch.testing.assert_close(
    [trainer.step(**batch) for batch in batches], expected, atol=1e-5, rtol=0
)
trainer.write_back()
torch.testing.assert_close(module.state_dict(), twin.state_dict())

torch.manual_seed(0)
module = regression(nn.Linear(4, 64), nn.Dropout())
batch = noise(1, 6, 4)[0]
loss = nncc.torch.Trainer(module, torch.optim.SGD(module.parameters()), batch).step(**batch)
losses = [None, None]
dist.all_gather_object(losses, loss)
assert losses[0] != losses[1], "the ranks have one dropout mask"
print("alike")
dist.destroy_process_group()
