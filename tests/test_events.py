import typing
from dataclasses import is_dataclass

import synapse
import synapse.events
from synapse.events import Event


def classes_in(annotation):
    if is_dataclass(annotation):
        return {annotation}
    return {found for part in typing.get_args(annotation) for found in classes_in(part)}


def test_every_event_can_be_imported():
    exported = {getattr(synapse.events, name) for name in synapse.events.__all__}
    assert exported == {Event, *Event.__subclasses__()}


def test_every_type_in_a_result_can_be_imported():
    annotations = typing.get_type_hints(synapse.Result).values()
    used = {found for annotation in annotations for found in classes_in(annotation)}
    assert synapse.Change in used
    assert used <= {getattr(synapse, name) for name in synapse.__all__}
