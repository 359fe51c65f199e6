from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    """An answer as a file gives it. `image` is an id, or else the path that another tool knows the image by."""

    where: str
    image: str
    answer: str
    is_id: bool = True
    round: int = 0
