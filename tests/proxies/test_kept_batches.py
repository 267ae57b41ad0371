import torch
from torch.utils.data import DataLoader, TensorDataset

from vitlab.proxies.kept_batches import KeptBatches


def test_no_batch_of_a_worker_stays_in_shared_memory():
    loader = DataLoader(TensorDataset(torch.arange(40)), batch_size=2, num_workers=1)
    assert next(iter(loader))[0].is_shared()
    batches = KeptBatches(loader)
    for _ in range(2):
        tensors = [tensor for (tensor,) in batches]
        assert torch.cat(tensors).tolist() == list(range(40))
        assert not any(tensor.is_shared() for tensor in tensors)


def test_only_a_complete_pass_is_kept():
    reads = []

    class Loader:
        def __iter__(self):
            for number in range(3):
                reads.append(number)
                yield [torch.tensor(number)]

    batches = KeptBatches(Loader())
    next(iter(batches))
    assert [len(list(batches)) for _ in range(3)] == [3, 3, 3]
    assert reads == [0, 0, 1, 2]
