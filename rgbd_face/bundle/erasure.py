"""Taking a person out of a bundle."""

from collections.abc import Collection
from dataclasses import replace

from rgbd_face.bundle.model import Bundle
from rgbd_face.recognition.base import Labelled
from rgbd_face.recognition.matcher import Matcher


def without_people(bundle: Bundle, names: Collection[str]) -> tuple[Bundle, bool]:
    """The bundle less their names and templates, and whether its weights have learnt from them.

    Its model is changed in place.
    """
    model, people, learnt = bundle.model, bundle.people, False
    if people is not None:
        people = people.of_people(set(people.subjects) - set(names)) or None
    for name in set(names) & set(model.subjects):
        column = model.subjects.index(name)
        if model.classifier.forget(column):
            model.subjects = [other for other in model.subjects if other != name]
        else:
            model.subjects[column], learnt = f"(forgotten {column})", True
    if isinstance(model.classifier, Matcher) and model.classifier.centre.numel():
        # Its whitening was fitted on their faces too.
        model.classifier, model.subjects = Matcher(), people.subjects if people else []
        model.classifier.adapt_to(model.descriptor)
        if people:
            model.classifier.fit(*[Labelled(people.features, people.numbered("subject"))] * 2)
    return replace(bundle, people=people), learnt
