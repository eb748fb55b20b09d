"""The `skills` and `display` sections."""

from msgspec import Struct


class SkillSettings(Struct, frozen=True, kw_only=True):
    external_dirs: tuple[str, ...] = ()  # More folders of skills, where the agent cannot write.


class DisplaySettings(Struct, frozen=True, kw_only=True):
    file_mutation_verifier: bool = True  # Tell the user of a failed write, whatever the model says.
