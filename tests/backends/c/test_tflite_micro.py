"""Quantized networks equal TFLite Micro's bit for bit: on this machine, under the sanitizers, and on a Cortex-M4."""

import numpy as np
import pytest

from tests.backends.c import machines
from tests.backends.c.networks import Network
from tests.backends.c.written import uses_floats, written
from tests.harness import load

pytestmark = machines.needs_tflite_micro


def converted(network, folder):
    """Some feeds, and TFLite Micro's results."""
    (path := folder / "source.tflite").write_bytes(network.model.bytes())
    written(path, folder)
    feeds = network.feeds(8)
    return feeds, machines.in_tflite_micro(path, feeds)


@pytest.mark.parametrize(
    ("dtype", "seed"), [*[(np.int8, n) for n in range(24)], *[(np.int16, n) for n in range(4, 10)]]
)
def test_on_this_machine(dtype, seed, tmp_path):
    feeds, want = converted(Network(seed, dtype), tmp_path)
    run = load(tmp_path / "model.c")
    np.testing.assert_array_equal([run({"t0_0": x})[0] for (x,) in feeds], want)
    assert not uses_floats(tmp_path)


@pytest.mark.parametrize(("dtype", "seed"), [*[(np.int8, n) for n in range(24, 32)], (np.int16, 0), (np.int16, 1)])
def test_under_the_sanitizers(dtype, seed, tmp_path):
    feeds, want = converted(Network(seed, dtype), tmp_path)
    assert machines.sanitized(tmp_path, feeds)[:2] == (0, want.tobytes())


@machines.needs_the_board
@pytest.mark.parametrize("seed", range(32, 44))
def test_with_the_dsp_instructions_and_without(seed, tmp_path):
    feeds, want = converted(Network(seed), tmp_path)
    for flags in ([machines.WITHOUT_DSP if seed % 4 else "-O0"], [("-O3", "-O2", "-O1", "-Os", "-Og")[seed % 5]]):
        assert machines.on_the_board(tmp_path, feeds, *flags)[:2] == (0, want.tobytes())
    assert "smla" in machines.command("arm-none-eabi-objdump", "-d", "model.o", cwd=tmp_path)


@machines.needs_the_board
def test_a_dense_layer_with_very_many_inputs(tmp_path):
    feeds, want = converted(Network(0, shape=(1, 101, 101, 5), depth=0, head="dense"), tmp_path)
    assert "dense_int8(" in (tmp_path / "model.c").read_text()
    assert machines.on_the_board(tmp_path, feeds)[:2] == machines.sanitized(tmp_path, feeds)[:2] == (0, want.tobytes())
