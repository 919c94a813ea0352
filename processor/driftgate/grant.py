"""Describes what a caller may do, and to which projects."""

from dataclasses import dataclass
from typing import Literal, get_args

from driftgate.errors import ForbiddenError

Role = Literal["ingest", "read", "pin"]


class MissingRoleError(ForbiddenError):
    pass


@dataclass(frozen=True)
class Grant:
    name: str | None
    """The token's name, or None if the server has no tokens."""
    roles: frozenset[Role]
    projects: frozenset[str] | None = None
    """None allows every project."""

    def covers(self, project: str) -> bool:
        return self.projects is None or project in self.projects

    def require_role(self, role: Role) -> None:
        if role not in self.roles:
            raise MissingRoleError(f"The token {self.name!r} lacks the role {role}.")

    def require_project(self, project: str | None) -> None:
        """Raise unless the grant covers the project, without revealing whether it exists."""
        if project is not None and not self.covers(project):
            raise ForbiddenError(f"The token {self.name!r} is not for project {project!r}.")


EVERYTHING = Grant(None, frozenset(get_args(Role)))
