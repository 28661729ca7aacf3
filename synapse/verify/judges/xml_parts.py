"""The judging part of an XML file, such as `pom.xml`.

A key is two glob patterns: the tags of an element's parent and its own, as in
`properties/skipTests`, or its tag and its label, as in `plugin/maven-surefire-plugin`.
"""

from collections import Counter
from collections.abc import Iterator
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from synapse.verify.judges.table import Strings, matches

_Step = tuple[str, str, int]
"""An element's tag, its label, and how many of its earlier siblings have both too."""
_Path = tuple[_Step, ...]

_LABEL_TAGS = ("artifactId", "id")
_LABEL_ATTRIBUTES = ("Name", "Remove", "Condition")
_MAX_DEPTH = 40


class XmlFormat:
    """Splits a file of XML elements."""

    def __init__(self, keys: Strings) -> None:
        self._keys = keys

    def judging(self, text: str) -> list[str]:
        """Return the judging part, in a form that leaves out formatting."""
        if not text:
            return []
        return [
            word
            for path, element in self._elements(_parse(text))
            if self._is_judging(path)
            for word in [*(label for _, label, _ in path), *_words(element)]
        ]

    def combine(self, base: str, donor: str) -> str:
        """Return `base` with the judging part of `donor`."""
        root = _parse(base) if base else _empty_copy(_parse(donor))
        ours = dict(self._elements(root))
        theirs = dict(self._elements(_parse(donor))) if donor else {}
        for path, element in ours.items():
            if self._is_judging(path):
                ours[path[:-1]].removeChild(element)
        for path, element in theirs.items():
            if self._is_judging(path):
                _parent(path, ours, theirs).appendChild(_full_copy(element))
        return root.toxml() + "\n"

    def _elements(
        self, element: minidom.Element, path: _Path = ()
    ) -> Iterator[tuple[_Path, minidom.Element]]:
        """Yield every element that is not inside a judging one."""
        yield path, element
        if self._is_judging(path):
            return
        if len(path) > _MAX_DEPTH:
            raise ValueError("nested too deeply")
        seen: Counter[tuple[str, str]] = Counter()
        for child in _children(element):
            identity = (child.tagName, _label(child))
            yield from self._elements(child, (*path, (*identity, seen[identity])))
            seen[identity] += 1

    def _is_judging(self, path: _Path) -> bool:
        if not path:
            return False
        tag, label, _ = path[-1]
        parent_tag = path[-2][0] if len(path) > 1 else ""
        return matches(f"{parent_tag}/{tag}", self._keys) or matches(f"{tag}/{label}", self._keys)


def _parse(text: str) -> minidom.Element:
    if "<!DOCTYPE" in text:
        raise ValueError("entities could expand without limit")
    try:
        root = minidom.parseString(text).documentElement
    except ExpatError as error:
        raise ValueError(str(error)) from error
    assert root is not None
    return root


def _parent(
    path: _Path, ours: dict[_Path, minidom.Element], theirs: dict[_Path, minidom.Element]
) -> minidom.Element:
    """Return our element that is to hold `path`, after adding it if only they have it."""
    parent_path = path[:-1]
    if parent_path not in ours:
        ours[parent_path] = _empty_copy(theirs[parent_path])
        _parent(parent_path, ours, theirs).appendChild(ours[parent_path])
    return ours[parent_path]


def _empty_copy(element: minidom.Element) -> minidom.Element:
    """Copy an element with only the children that label it."""
    copy = element.cloneNode(False)
    assert copy is not None
    for child in _children(element):
        if child.tagName in _LABEL_TAGS:
            copy.appendChild(_full_copy(child))
    return copy


def _full_copy(element: minidom.Element) -> minidom.Element:
    copy = element.cloneNode(True)
    assert copy is not None
    return copy


def _children(element: minidom.Element) -> list[minidom.Element]:
    return [node for node in element.childNodes if isinstance(node, minidom.Element)]


def _label(element: minidom.Element) -> str:
    labels = [_text(child) for child in _children(element) if child.tagName in _LABEL_TAGS]
    labels += [element.getAttribute(name) for name in _LABEL_ATTRIBUTES]
    return next(filter(None, labels), "")


def _text(element: minidom.Element) -> str:
    texts = (node.data for node in element.childNodes if isinstance(node, minidom.Text))
    return "".join(texts).strip()


def _words(element: minidom.Element) -> list[str]:
    attributes = [f"{name}={value}" for name, value in sorted(element.attributes.items())]
    inner = [word for child in _children(element) for word in _words(child)]
    return [f"<{element.tagName}", *attributes, _text(element), *inner, ">"]
