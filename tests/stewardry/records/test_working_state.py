from stewardry.records.events import Lifted
from stewardry.records.working_state import WorkingState


def test_following_events_leaves_the_earlier_state_as_it_was():
    earlier = WorkingState().after([Lifted(position=0, tool="get_order", name="total", value=80)])
    kept = earlier.model_dump()

    later = earlier.after([Lifted(position=0, tool="get_order", name="total", error="it has no total")])

    assert (list(earlier.facts), list(later.facts)) == (["total"], [])
    assert earlier.model_dump() == kept
