"""A small Llama with a cache, spelled out as exporters do."""

import numpy as np

import nnport
from tests.harness import floats, ints

WIDTH, HEADS, GROUPS, SIZE, WORDS = 128, 4, 2, 32, 96


class Llama:
    def __init__(self, layers=2):
        self.b = b = nnport.Builder()
        self.layers, self._seeds = layers, iter(range(1000))
        ids, mask = b.input("input_ids", np.int64, ("B", "S")), b.input("attention_mask", np.int64, ("B", "T"))
        positions = b.input("position_ids", np.int64, ("B", "S"))
        pasts = [b.input(name, np.float32, ("B", GROUPS, "P", SIZE)) for name in self.caches("past_key_values")]
        angles = b.Mul(b.Unsqueeze(b.cast(positions, np.float32), [1, 3]), 0.6 ** np.arange(SIZE // 2, dtype="f"))
        angles = b.Concat(angles, angles, axis=3)
        self._cos, self._sin, self._bias = b.Cos(angles), b.Sin(angles), self._mask(ids, mask)
        table, presents = b.constant(floats(WORDS, WIDTH)), []
        x = b.Gather(table, ids)
        for key, value in zip(pasts[::2], pasts[1::2]):
            y, *cache = self._attention(self._norm(x), key, value)
            x, presents = b.Add(x, y), presents + cache
            gate, up = (self._dense(y, 2 * WIDTH) for y in [self._norm(x)] * 2)
            x = b.Add(x, self._dense(b.Mul(b.Mul(gate, b.Sigmoid(gate)), up), WIDTH))
        logits = b.MatMul(b.Mul(self._norm(x), 0.1), b.Transpose(table))
        self.graph = b.finish(logits, *presents, names=["logits", *self.caches("present")])

    def caches(self, prefix):
        return [f"{prefix}.{layer}.{part}" for layer in range(self.layers) for part in ("key", "value")]

    def saved(self, folder):
        nnport.save(self.graph, path := folder / "llama.onnx")
        return path

    def feed(self, batch, length, past=0, seed=0):
        feed = {
            "input_ids": ints(batch, length, low=0, high=WORDS - 1, dtype=np.int64, seed=seed),
            "attention_mask": np.ones((batch, past + length), np.int64),
            "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
        }
        names = self.caches("past_key_values")
        return feed | {name: floats(batch, GROUPS, past, SIZE, seed=at) for at, name in enumerate(names)}

    def _dense(self, x, outputs):
        return self.b.MatMul(x, floats(x.size(-1), outputs, seed=next(self._seeds)) * x.size(-1) ** -0.5)

    def _norm(self, x):
        b = self.b
        root = b.Sqrt(b.Add(b.ReduceMean(b.Pow(x, 2), [-1]), 1e-5))
        return b.Mul(b.Mul(x, b.Reciprocal(root)), floats(WIDTH, low=0.5, high=1.5, seed=next(self._seeds)))

    def _mask(self, ids, mask):
        b = self.b
        total, new = b.Gather(b.Shape(mask), 1), b.Gather(b.Shape(ids), 1)
        is_earlier = b.LessOrEqual(b.Range(0, total, 1), b.Unsqueeze(b.Range(b.Sub(total, new), total, 1), [1]))
        visible = b.And(is_earlier, b.Unsqueeze(b.cast(mask, bool), [1, 2]))
        return b.Where(visible, np.float32(0), np.finfo("f").min)

    def _heads(self, x, count):
        return self.b.Transpose(self.b.Reshape(self._dense(x, count * SIZE), [0, 0, count, SIZE]), perm=(0, 2, 1, 3))

    def _turned(self, x):
        b = self.b
        first, second = b.Slice(x, [0], [SIZE // 2], [3]), b.Slice(x, [SIZE // 2], [SIZE], [3])
        return b.Add(b.Mul(x, self._cos), b.Mul(b.Concat(b.Neg(second), first, axis=3), self._sin))

    def _repeated(self, x):
        b = self.b
        spread = b.Expand(b.Unsqueeze(x, [2]), [1, 1, HEADS // GROUPS, 1, 1])
        return b.reshape(spread, b.dim(x, 0), HEADS, b.dim(x, 2), SIZE)

    def _attention(self, x, past_key, past_value):
        b = self.b
        key = b.Concat(past_key, self._turned(self._heads(x, GROUPS)), axis=2)
        value = b.Concat(past_value, self._heads(x, GROUPS), axis=2)
        scores = b.MatMul(self._turned(self._heads(x, HEADS)), b.Transpose(self._repeated(key), perm=(0, 1, 3, 2)))
        y = b.MatMul(b.Softmax(b.Add(b.Mul(scores, SIZE**-0.5), self._bias), axis=-1), self._repeated(value))
        return self._dense(b.Reshape(b.Transpose(y, perm=(0, 2, 1, 3)), [0, 0, WIDTH]), WIDTH), key, value
