import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import tf_graph


@pytest.mark.parametrize(("target", "file"), [("openvino", "model.bin"), ("tflite", "model.tflite")])
def test_a_string_that_is_not_utf_8_keeps_its_bytes(target, file):
    graph_def, _ = tf_graph(lambda index: tf.gather([b"caf\xe9", b"tea"], index), np.int32([0]))
    assert b"caf\xe9tea" in nnport.convert(graph_def, to=target).contents[file]
