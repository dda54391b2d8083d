"""Quantities as people read them."""


def in_bytes(count: float) -> str:
    return f"{count:.0f} bytes" if count < 1000 else f"{_scaled(count)}B"


def in_operations(count: float) -> str:
    return f"{count:.0f}" if count < 1000 else _scaled(count)


def _scaled(count: float) -> str:
    power = min((len(str(int(count))) - 1) // 3, 4)
    return f"{count / 1000**power:.1f} {'kMGT'[power - 1]}"
