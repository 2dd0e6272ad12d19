"""A spool whose file is damaged while its child still writes."""

import math
from pathlib import Path

import pytest

from gateway.host.errors import HostError
from gateway.host.spool import Spool


@pytest.mark.parametrize("damage", [lambda file: file.write_bytes(b""), Path.unlink])
def test_lost_output_is_not_read_as_zeros_once_more_has_been_written(tmp_path, damage):
    spool = Spool(tmp_path, math.inf)
    spool.append(b"lost\n")
    damage(*tmp_path.iterdir())
    spool.append(b"later\n")
    for reader in (spool, Spool(tmp_path, math.inf)):
        with pytest.raises(HostError, match="has a gap"):
            reader.read(0, 100)
        assert reader.read(5, 100) == b"later\n"
