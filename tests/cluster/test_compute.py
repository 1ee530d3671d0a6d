from pathlib import Path

import pytest
import torch

from roadeta.cluster.compute import computing
from roadeta.cluster.session import Cluster, check_room
from roadeta.core.errors import InputError
from roadeta.core.settings import Settings


def test_without_ray_work_stays_in_process_and_says_so():
    with computing(Settings(workers=4)) as compute:
        assert compute.run is map
        assert "--ray" in compute.notes[0]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("ray", [None, "local"])
def test_a_missing_gpu_is_refused_before_anything_starts(ray):
    with pytest.raises(InputError, match="no CUDA device"), computing(Settings(gpu=True, ray=ray), trains=True):
        pass


@pytest.mark.parametrize("address", ["", "head", "head:port", "head:99999", "ray://head:10001", "http://head:8265"])
def test_what_is_no_address_of_a_head_is_refused(address):
    with pytest.raises(InputError, match="--ray cannot be"), computing(Settings(ray=address)):
        pass


@pytest.mark.parametrize(
    ("workers", "cpus", "gpus", "nodes", "message"),
    [
        (1, 1, 1, [{"CPU": 8}], "no GPU"),
        (3, 1, 1, [{"CPU": 8, "GPU": 2}, {"CPU": 8}], "room for 2"),
        (1, 1, 1, [{"GPU": 1}, {"CPU": 8}], "room for 0"),
        (3, 2, 0, [{"CPU": 3}, {"CPU": 3}], "room for 2"),
    ],
)
def test_workers_that_no_nodes_could_hold_are_refused(workers, cpus, gpus, nodes, message):
    with pytest.raises(InputError, match=message):
        check_room(Cluster(workers, cpus, gpus, 0, Path()), nodes)
