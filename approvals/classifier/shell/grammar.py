"""Has tree-sitter-bash find the structure of an outline, and checks that nothing was lost."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from approvals.classifier.shell.syntax import Group, Malformed, Node, Pipeline

if TYPE_CHECKING:
    import tree_sitter

ENDS = frozenset({"w", ")", "}", "fi", "done", "esac"})  # What a command's last piece can be.

_WIDTH = 6  # Every piece is padded to this, so that an offset gives its index.
_SPELLING = {"x)": ")"}  # Ends a `case` pattern, not a subshell.
_NEEDS_COMMAND = frozenset({"(", "{", "if", "then", "elif", "else", "while", "do", "|", "&&", "||"})
_STARTS = frozenset({"w", "(", "{", "if", "while", "for", "case"})
_WRAPPERS = frozenset({"do_group", "elif_clause", "else_clause", "case_item"})
_JOINED = ("list", "pipeline")
_OUT_OF_ORDER = "its keywords and operators are out of order"


@dataclass(slots=True)
class Piece:
    """A keyword, an operator, `w` for a command, or `x` for a word that the grammar wants."""

    symbol: str
    node: Node | None = None  # The command; a loop's words; the redirections after a closer.


@cache
def _language() -> "tree_sitter.Language":
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def structure(pieces: list[Piece]) -> list[Node]:
    if not pieces:
        return []
    stages = [piece.node for piece in pieces if piece.node]
    if [piece.symbol for piece in pieces] == ["w", "|"] * (len(stages) - 1) + ["w"] and stages:
        return [_pipeline(stages)]  # One command, or one pipeline, has only one reading.
    _check_neighbours(pieces)
    from tree_sitter import Parser

    text = "".join(_SPELLING.get(piece.symbol, piece.symbol).ljust(_WIDTH) for piece in pieces)
    root = Parser(_language()).parse(text.encode()).root_node
    if root.has_error:
        raise Malformed(_OUT_OF_ORDER)
    reader = _Reader(pieces)
    nodes = reader.members(root)
    if reader.commands != sum(piece.symbol == "w" for piece in pieces):
        raise Malformed("one of its commands has no clear place")
    return nodes


def _check_neighbours(pieces: list[Piece]) -> None:
    """What bash refuses and the grammar lets by: an empty body, a missing separator."""
    previous = ";"
    for symbol in (*(piece.symbol for piece in pieces), ""):
        starts = symbol in _STARTS
        joins = symbol in ("&", "|", "&&", "||") or (symbol == ";" and previous != "x")
        ends = previous in ENDS
        if (previous in _NEEDS_COMMAND and not starts) or (starts and ends) or (joins and not ends):
            raise Malformed(_OUT_OF_ORDER)
        previous = symbol


class _Reader:
    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces = pieces
        self.commands = 0

    def members(self, parent: "tree_sitter.Node") -> list[Node]:
        nodes: list[Node] = []
        for child in parent.children:
            if child.type == "&":
                nodes[-1] = Group([nodes[-1]], subshell=True, background=True)
            elif child.type in _WRAPPERS:
                nodes.append(Group(self.members(child)))
            elif child.is_named and child.type not in ("word", "variable_name", "extglob_pattern"):
                nodes.append(self._node(child))
        return nodes

    def _node(self, node: "tree_sitter.Node") -> Node:
        kind = node.type
        first = self._pieces[node.start_byte // _WIDTH]
        last = self._pieces[(node.end_byte - 1) // _WIDTH]
        if kind == "command":
            if first is not last or first.symbol != "w" or first.node is None:
                raise Malformed(_OUT_OF_ORDER)
            self.commands += 1
            return first.node
        if kind in _JOINED:
            return self._chain(node)
        if not isinstance(last.node, Group) or last.symbol == "w":
            raise Malformed(_OUT_OF_ORDER)
        header = first.node if isinstance(first.node, Group) else Group([])
        return replace(
            last.node,
            body=self.members(node),
            words=header.words,
            variable=header.variable,
            subshell=kind == "subshell",
            branches=kind not in ("subshell", "compound_statement"),
        )

    def _chain(self, root: "tree_sitter.Node") -> Node:
        """Regroups by operator, since the grammar may put the `&&` of `a | b | c && d` inside the
        pipeline. With a stack, since a long chain is as deep as it is long.
        """
        pipelines: list[list[Node]] = [[]]
        waiting = [root]
        while waiting:
            node = waiting.pop()
            if node.type in _JOINED:
                waiting += reversed(node.children)
            elif node.is_named:
                pipelines[-1].append(self._node(node))
            elif node.type != "|":
                pipelines.append([])
        members = list(map(_pipeline, pipelines))
        return Group(members, branches=True, chain=True) if len(members) > 1 else members[0]


def _pipeline(stages: list[Node]) -> Node:
    """Gives each function's marker the stage after it as a body."""
    joined: list[Node] = []
    for stage in stages:
        marker = joined[-1] if joined else None
        if isinstance(marker, Group) and marker.function and not marker.body:
            marker.body, marker.branches = [stage], True
        else:
            joined.append(stage)
    return Pipeline(joined) if len(joined) > 1 else joined[0]
