"""A body as a graph, and reading one from a MuJoCo model."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
lazy import mujoco
lazy from asktell.adapters.gymnasium.registry import with_kwargs
lazy from asktell.adapters.gymnasium.source import Environment

from asktell.errors import check_count

_ROOT = "root"
_JOINT_KINDS = ("free", "ball", "slide", "hinge")  # by MuJoCo's `mjtJoint`
_JOINT_TRANSMISSIONS = 0, 1  # `mjTRN_JOINT` and `mjTRN_JOINTINPARENT`


class BodyGraph:
    """Nodes that each read a part of the observation, and of which some give an action.

    Args:
        observations: For each node, the entries of the observation that it reads.
        edges: Pairs of a parent node and its child. Messages pass both ways.
        actions: For each number of an action, the node that gives it.
        kinds: For each node, a name. Nodes of a kind read as many entries, with the same weights.
            By default, those that read as many are of a kind.
        names: For each node. In another body, a node of the same name keeps its statistics.
        observation_size: By default the last entry that is read ends the observation.

    Examples:
        >>> BodyGraph([[0], [1, 3], [2, 4]], edges=[(0, 1), (1, 2)], actions=[1, 2])
        BodyGraph(3 nodes, 5 observed numbers, 2 actions)
    """

    def __init__(
        self,
        observations: Sequence[Iterable[int]],
        edges: Iterable[tuple[int, int]],
        actions: Iterable[int],
        kinds: Sequence[str] | None = None,
        names: Sequence[str] | None = None,
        observation_size: int | None = None,
    ) -> None:
        self.observations = [[check_count("an entry", i, 0) for i in node] for node in observations]
        self.edges = [(self._node(parent), self._node(child)) for parent, child in edges]
        self.actions = [self._node(node) for node in actions]
        by_size = [f"{len(entries)} entries" for entries in self.observations]
        self.kinds = list(map(str, by_size if kinds is None else kinds))
        self.names = list(map(str, range(len(self)) if names is None else names))
        if not len(self) == len(self.kinds) == len(self.names):
            raise ValueError(f"kinds and names need an entry for each of the {len(self)} nodes")
        if not self.actions or len(set(self.actions)) < len(self.actions):
            raise ValueError(f"each action needs a node of its own; got the nodes {self.actions}")
        self.widths = dict(sorted(zip(self.kinds, map(len, self.observations))))  # by kind
        for kind, entries in zip(self.kinds, self.observations):
            if len(entries) != self.widths[kind]:
                raise ValueError(f"the nodes of the kind {kind!r} must read equally many entries")
        read = 1 + max((i for entries in self.observations for i in entries), default=0)
        size = read if observation_size is None else observation_size
        self.observation_size = check_count("observation_size", size, read)

    def _node(self, number: int) -> int:
        if check_count("a node's number", number, 0) >= len(self):
            raise ValueError(f"there is no node {number}: observations lists {len(self)}, from 0")
        return int(number)

    def __len__(self) -> int:
        return len(self.observations)

    def __repr__(self) -> str:
        sizes = f"{self.observation_size} observed numbers, {len(self.actions)} actions"
        return f"BodyGraph({len(self)} nodes, {sizes})"

    def nodes_of(self, kind: str) -> list[int]:
        return [node for node, own in enumerate(self.kinds) if own == kind]


def body_graph(
    source: Environment | mujoco.MjModel, env_kwargs: Mapping[str, object] | None = None
) -> BodyGraph:
    """Read the graph of a MuJoCo model: a node for each joint, with its position and velocity.

    The joints that leave the torso free, and have no motor, together make the root node.

    Args:
        source: One of Gymnasium's MuJoCo environments that has an `observation_structure`, its id
            or a function that makes it. Or an `MjModel`, to be observed as `qpos`, then `qvel`.
        env_kwargs: As for `train`.

    Returns:
        The graph. It leaves out what follows the velocities, such as contact forces.

    Examples:
        >>> graph = body_graph("Hopper-v5")
        >>> graph.names, graph.edges
        (['root', 'thigh_joint', 'leg_joint', 'foot_joint'], [(0, 1), (1, 2), (2, 3)])
    """
    if hasattr(source, "jnt_qposadr"):
        return _read_model(source, skipped=0, observation_size=None)
    given = with_kwargs(source, env_kwargs)
    with contextlib.closing(given()) if callable(given) else contextlib.nullcontext(given) as env:
        core = getattr(env, "unwrapped", None)
        model, structure = (
            getattr(core, name, None) for name in ("model", "observation_structure")
        )
        if model is None or structure is None or not {"qpos", "qvel"} <= structure.keys():
            raise ValueError(
                f"{env} is no MuJoCo environment with an observation_structure, which would say "
                "where each joint is observed. Describe its body with a BodyGraph"
            )
        skipped = model.nq - structure["qpos"]
        size = sum(structure.values()) - structure.get("skipped_qpos", 0)
        if env.observation_space.shape != (size,):
            raise ValueError(
                f"the observations of {env} are not the {size} numbers of its "
                "observation_structure. Describe its body with a BodyGraph"
            )
        return _read_model(model, skipped, size)


def _read_model(model: mujoco.MjModel, skipped: int, observation_size: int | None) -> BodyGraph:
    """The observation is `qpos` without its first `skipped` entries, then `qvel`."""
    if not np.isin(model.actuator_trntype, _JOINT_TRANSMISSIONS).all():
        raise ValueError(
            "an actuator of this model drives no joint, but a tendon, a site or a body. Describe "
            "the body with a BodyGraph"
        )
    driven = model.actuator_trnid[:, 0].tolist()
    positions = np.split(np.arange(model.nq) - skipped, model.jnt_qposadr[1:])
    velocities = np.split(np.arange(model.nv) + model.nq - skipped, model.jnt_dofadr[1:])
    observations: list[list[int]] = [[]]
    edges, kinds, names, node_of_joint = [], [_ROOT], [_ROOT], {}
    last_node = {0: 0}  # on the way from the world to each body. Parents come before children.
    for body in range(1, model.nbody):
        node, first = last_node[model.body_parentid[body]], model.body_jntadr[body]
        is_torso = (
            model.body_rootid[body] == 1 and model.body_weldid[model.body_parentid[body]] == 0
        )
        for joint in range(first, first + model.body_jntnum[body]):
            if not is_torso or joint in driven or node:
                edges.append((node, len(observations)))
                node = len(observations)
                observations.append([])
                kinds.append(_JOINT_KINDS[model.jnt_type[joint]])
                names.append(model.joint(joint).name or f"joint {joint}")
            observations[node] += [i for i in [*positions[joint], *velocities[joint]] if i >= 0]
            node_of_joint[joint] = node
        last_node[body] = node
    actions = [node_of_joint[joint] for joint in driven]
    return BodyGraph(observations, edges, actions, kinds, names, observation_size)
