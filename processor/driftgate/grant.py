"""What a caller may do, and to which projects."""

from dataclasses import dataclass
from typing import Literal, get_args

from driftgate.errors import ForbiddenError

Role = Literal["ingest", "read", "pin"]


class MissingRoleError(ForbiddenError):
    pass


@dataclass(frozen=True)
class Grant:
    name: str | None
    """The token's. None where no token is asked for."""
    roles: frozenset[Role]
    projects: frozenset[str] | None = None
    """None is all of them."""

    def covers(self, project: str) -> bool:
        return self.projects is None or project in self.projects

    def require_role(self, role: Role) -> None:
        if role not in self.roles:
            raise MissingRoleError(f"The token {self.name!r} lacks the role {role}.")

    def require_project(self, project: str | None) -> None:
        """The answer is the same whether or not the project exists."""
        if project is not None and not self.covers(project):
            raise ForbiddenError(f"The token {self.name!r} is not for project {project!r}.")


EVERYTHING = Grant(None, frozenset(get_args(Role)))
