"""Counts how often a finish condition has sent the model back to work."""


class RepairRounds:
    """One finish condition's allowance of repair rounds. Each condition has its own."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0

    def take(self) -> bool:
        """Use up one round. Return False if none is left."""
        if self.used >= self.limit:
            return False
        self.used += 1
        return True
