"""The recorded baselines, as seen through one address of their store."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from driftgate.baselines.pinning import changes, losses
from driftgate.baselines.table import Baselines, Note, Record
from driftgate.documents.baseline import Action, Baseline, Deleted, Pinned, Revision
from driftgate.documents.figures import UNSET, Scope, Source
from driftgate.documents.source import (
    describe_source,
    normalise_source,
    only_environment,
    require_same_source,
)
from driftgate.documents.wording import listed, scope_name
from driftgate.errors import DriftgateError, NoBaselineError, NotPinnedError, SourceMismatchError
from driftgate.grant import Grant
from driftgate.releases.scopes import sending_projects, sending_scopes
from driftgate.series.reading import Reader


@dataclass(frozen=True)
class Address:
    """How the caller reached the store."""

    place: Source
    """Its project and environment are not used."""
    public_url: str | None

    def source(self, scope: Scope) -> Source:
        return replace(self.place, project=scope.project, environment=scope.stated_environment)

    def owns(self, record: Record) -> bool:
        """Whether a record is valid here. It is not on a server whose `public_url` has changed."""
        return self.place.kind != "collector" or record.public_url in (None, self.public_url)


def document_scope(baseline: Baseline, project: str | None, environment: str | None) -> Scope:
    """The scope that the user named, with the document's own filling in the rest."""
    source = baseline.source
    return Scope(project or source.project, environment or source.environment or UNSET)


def replacement_changes(
    old: Baseline | None, new: Baseline, action: Action, *, force: bool
) -> list[str]:
    if old is None:
        return []
    if not force and (lost := losses(old, new)):
        refusal = NotPinnedError if action == "snapshot" else DriftgateError
        keep = " Give --cases to keep the cases gated."
        forgot_cases = action == "snapshot" and old.cases and not new.cases
        raise refusal(
            f"The baseline was kept, because the new one would stop checking {', '.join(lost)}. "
            f"Add --force to replace it anyway.{keep if forgot_cases else ''}"
        )
    return changes(old, new)


class Records:
    def __init__(self, connection: Connection, address: Address, now: int, grant: Grant) -> None:
        self._connection = connection
        self._baselines = Baselines(connection, grant.covers)
        self._address = address
        self._now = now
        self._grant = grant

    def current(self, project: str | None = None) -> list[Revision]:
        return self._baselines.current(project)

    def history(self, project: str, environment: str | None) -> list[Revision]:
        revisions = _only_scope(self._baselines.history(project), project, environment)
        if not revisions:
            raise self._none_recorded(project, environment)
        return revisions

    def for_check(self, project: str | None, environment: str | None) -> Baseline:
        return self._owned(*self._find(project, environment, None))

    def checkable(self, current: Revision) -> Baseline:
        """The baseline of one of the `current` records."""
        record = self._baselines.load(_scope_of(current), current.revision)
        assert record
        return self._owned(_scope_of(current), record)

    def export(self, project: str, environment: str | None, revision: int | None) -> Baseline:
        return self._readdressed(*self._find(project, environment, revision))

    def scope_for_cases(self, project: str, environment: str | None) -> Scope:
        """Cases name no environment, so they join the project's record, or else its spans."""
        if environment is None and (found := _only_scope(self.current(project), project, None)):
            return _scope_of(found[0])
        if environment is None:
            scopes = sending_scopes(Reader(self._connection, self._now, self._grant), project)
            sending = {scope.environment for scope in scopes}
            environment = only_environment(sending, f"Project {project!r} has spans")
        return Scope(project, environment or UNSET)

    def put(
        self, baseline: Baseline, action: Action, *, force: bool, note: Note | None = None
    ) -> Pinned:
        scope = baseline.source.scope
        self._grant.require_project(scope.project)
        record = self._baselines.load(scope)
        old = self._readdressed(scope, record) if record else None
        changed = replacement_changes(old, baseline, action, force=force)
        record = Record(baseline, self._address.public_url)
        revision = self._baselines.append(scope, action, record, self._now, self._grant.name, note)
        return Pinned(baseline=baseline, revision=revision, changes=changed)

    def adopt(self, baseline: Baseline, scope: Scope, *, rebind: bool, force: bool) -> Pinned:
        self._grant.require_project(scope.project)
        origin, here = normalise_source(baseline.source), self._address.source(scope)
        if not rebind:
            require_same_source(origin, here)
        baseline = replace(baseline, source=here)
        if origin == here:
            return self.put(baseline, "import", force=force)
        note = Note(f"from {describe_source(origin)}", origin.project)
        return self.put(baseline, "rebind", force=force, note=note)

    def restore(
        self, project: str, environment: str | None, revision: int, *, force: bool
    ) -> Pinned:
        baseline = self._owned(*self._find(project, environment, revision))
        return self.put(baseline, "restore", force=force, note=Note(f"from revision {revision}"))

    def delete(self, project: str, environment: str | None) -> Deleted:
        found = _only_scope(self.current(project), project, environment)
        if not found:
            stated = Scope(project, environment or UNSET).stated_environment
            return Deleted(project=project, environment=stated, existed=False)
        self._baselines.append(_scope_of(found[0]), "delete", None, self._now, self._grant.name)
        return Deleted(project=project, environment=found[0].environment, existed=True)

    def _find(
        self, project: str | None, environment: str | None, revision: int | None
    ) -> tuple[Scope, Record]:
        if project is not None and revision is not None:
            history = self.history(project, environment)
            kept = [each.revision for each in reversed(history) if each.action != "delete"]
            if revision not in kept:
                raise NoBaselineError(
                    f"Revision {revision} of {scope_name(project, history[0].environment)} holds "
                    f"no baseline. These do: {', '.join(map(str, kept))}."
                )
            found = history
        else:
            found = _only_scope(self.current(project), project, environment)
        record = self._baselines.load(_scope_of(found[0]), revision) if found else None
        if record is None:
            raise self._none_recorded(project, environment)
        return _scope_of(found[0]), record

    def _readdressed(self, scope: Scope, record: Record) -> Baseline:
        """A record is valid through any address of its store, so it takes on the caller's."""
        # Whoever pinned it may have been allowed to read more projects than the caller is.
        profiles = record.baseline.profiles.limited_to(self._grant.covers)
        baseline = replace(record.baseline, profiles=profiles)
        if not self._address.owns(record):
            return baseline
        return replace(baseline, source=self._address.source(scope))

    def _owned(self, scope: Scope, record: Record) -> Baseline:
        if not self._address.owns(record):
            ours = self._address.public_url
            raise SourceMismatchError(
                f"The baseline of {scope_name(scope.project, scope.environment)} was pinned under "
                f"the public_url {record.public_url!r}, but this server has "
                f"{repr(ours) if ours else 'none'}. Pin a new one, or export this one and adopt it "
                "with `driftgate baseline import --rebind`."
            )
        return self._readdressed(scope, record)

    def _none_recorded(self, project: str | None, environment: str | None) -> NoBaselineError:
        records = self.current()
        subject = f" for project {project!r}" if project else ""
        if environment:
            subject += f" in environment {environment!r}"
        environments = [each.environment or UNSET for each in records if each.project == project]
        known = (
            f"Its environments with a baseline: {listed(environments)}."
            if environments
            else f"Projects with a baseline: {listed(each.project for each in records)}. "
            + sending_projects(Reader(self._connection, self._now, self._grant))
        )
        return NoBaselineError(
            f"No baseline is recorded{subject}. {known} Pin one with `driftgate snapshot`."
        )


def _scope_of(revision: Revision) -> Scope:
    return Scope(revision.project, revision.environment or UNSET)


def _only_scope(
    revisions: list[Revision], project: str | None, environment: str | None
) -> list[Revision]:
    """The revisions that match, which must all be of one scope."""
    found = [
        each
        for each in revisions
        if project in (None, each.project) and environment in (None, each.environment or UNSET)
    ]
    if len(projects := {each.project for each in found}) > 1:
        raise DriftgateError(
            f"Several projects have a baseline: {listed(projects)}. Choose one with --project."
        )
    if found:
        environments = {each.environment or UNSET for each in found}
        only_environment(environments, f"Project {found[0].project!r} has baselines")
    return found
