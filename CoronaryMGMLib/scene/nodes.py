"""Adding, finding and removing MRML nodes, and storing values in them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import slicer

from ..errors import check_version
from ..results.codec import decode, encode

FORMAT_VERSION = 3
Node = Any  # an MRML node
T = TypeVar("T")


def is_in_scene(node: Node) -> bool:
    return bool(node and slicer.mrmlScene.IsNodePresent(node))


def add_node(kind: str, name: str) -> Node:
    """Add a node of class `vtkMRML<kind>Node`."""
    return slicer.mrmlScene.AddNewNodeByClass(f"vtkMRML{kind}Node", name)


def find_nodes(kind: str, attribute: str) -> list[Node]:
    """Return the nodes of class `vtkMRML<kind>Node` that have `attribute`, oldest first."""
    nodes = slicer.util.getNodesByClass(f"vtkMRML{kind}Node")
    return [node for node in nodes if node.GetAttribute(attribute)]


def remove_node(node: Node) -> None:
    """Remove `node` with its display nodes, its storage node and its subject hierarchy item."""
    scene, hierarchy = slicer.mrmlScene, slicer.mrmlScene.GetSubjectHierarchyNode()
    display_count = node.GetNumberOfDisplayNodes() if node.IsA("vtkMRMLDisplayableNode") else 0
    display_nodes = [node.GetNthDisplayNode(index) for index in range(display_count)]
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.RemoveItem(item, False)
    storage_node = node.GetStorageNode() if node.IsA("vtkMRMLStorableNode") else None
    for removed_node in (node, *display_nodes, storage_node):
        if is_in_scene(removed_node):
            scene.RemoveNode(removed_node)


def add_folder_item(name: str, attribute: str) -> int:
    """Add a subject hierarchy folder that has `attribute`, and return its item id."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), name)
    hierarchy.SetItemAttribute(item, attribute, "1")
    return int(item)


def find_folder_item(nodes: Iterable[Node], attribute: str) -> int:
    """Return the first parent item of `nodes` that has `attribute`, or 0."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    parents = map(hierarchy.GetItemParent, filter(None, map(hierarchy.GetItemByDataNode, nodes)))
    return next((item for item in parents if hierarchy.GetItemAttribute(item, attribute)), 0)


def get_cache(node: Node) -> dict[str, Any]:
    """Return a dictionary that lives as long as `node`, and is not saved with the scene."""
    cache: dict[str, Any] = node.__dict__.setdefault("coronary_mgm_cache", {})
    return cache


@dataclass(frozen=True)
class JsonNodeParameter(Generic[T]):
    """A parameter of a scripted module node that holds a `value_type` as versioned JSON."""

    name: str
    value_type: type[T]

    def is_set(self, node: Node) -> bool:
        return bool(self.name in get_cache(node) or node.GetParameter(self.name))

    def read(self, node: Node) -> T:
        cache = get_cache(node)
        if self.name not in cache:
            data = json.loads(node.GetParameter(self.name))
            check_version(data["format_version"], FORMAT_VERSION, "this scene is")
            cache[self.name] = decode(self.value_type, data["value"])
        value: T = cache[self.name]
        return value

    def write(self, node: Node, value: T) -> None:
        cache = get_cache(node)
        if cache.get(self.name) is not value:
            data = {"format_version": FORMAT_VERSION, "value": encode(value, self.value_type)}
            cache[self.name] = value
            node.SetParameter(self.name, json.dumps(data, separators=(",", ":")))

    def clear(self, node: Node) -> None:
        get_cache(node).pop(self.name, None)
        node.UnsetParameter(self.name)
