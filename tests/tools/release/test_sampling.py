"""The sample that CI takes of a long suite."""

from dataclasses import dataclass

from support.sampling import sample_of


@dataclass(frozen=True)
class Item:
    path: str
    number: int
    marker: str = ""

    def get_closest_marker(self, name):
        return name == self.marker


def test_each_test_has_its_turn_and_completeness_always():
    whole = Item("long", -1, "completeness")
    items = [whole, *(Item("long", i) for i in range(26)), Item("short", 0), Item("short", 1)]
    samples = [sample_of(items, 13, offset) for offset in range(100, 113)]
    assert set().union(*samples) == set(items)
    for sample in samples:
        assert [each.path for each in sample] == ["long"] * 3 + ["short"]
        assert sample[0] == whole
    assert sample_of(items, 1, 5) == items
