"""When a hit is the return of a fixed bug: in a run, and after hits and decisions have come from different places."""

from fuzzer.corpus import findings, history
from fuzzer.corpus.database import Database
from fuzzer.corpus.records import Finding, Status


def originals(db: Database, finding: Finding) -> list[Finding]:
    """The stored finding that it duplicates, the one that this duplicates, and so on."""
    chain = [finding]
    while chain[-1].status is Status.DUPLICATE and (identifier := chain[-1].duplicate_of):
        successor = next(iter(db.column("SELECT successor FROM successors WHERE id = ?", identifier)), identifier)
        original = findings.by_id(db, identifier) or findings.by_id(db, successor)
        if not original or original.id in (each.id for each in chain):
            break
        chain.append(original)
    return chain[1:]


def is_thought_fixed(db: Database, finding: Finding) -> bool:
    """Whether it is `fixed`, or a duplicate of a finding that was fixed or deleted and that nobody accepted again."""
    last = [finding, *originals(db, finding)][-1]
    if last.status is Status.DUPLICATE and (original := last.duplicate_of):
        return not findings.by_id(db, original) and original not in findings.bundled_findings()
    return last.status is Status.FIXED or (last.status is Status.REGRESSED and last is not finding)


def reconcile(db: Database) -> None:
    """Ends a merge or a load. It adds nothing to the history, so their order does not matter."""
    # A circle that was broken before may since have opened, so all who were ever duplicates are settled again.
    for identifier in db.column("SELECT DISTINCT finding_id FROM history WHERE duplicate_of IS NOT NULL"):
        history.settle(db, identifier)
    history.break_circles(db)
    closed = findings.where(db, "status IN ('fixed', 'duplicate') AND hits")
    for finding in [each for each in closed if is_thought_fixed(db, each) and _was_hit_since(db, each)]:
        db.update("findings", finding.id, {"status": Status.REGRESSED, "duplicate_of": None})


def _was_hit_since(db: Database, finding: Finding) -> bool:
    fixed = history.standing(db, [finding, *originals(db, finding)][-1].id).fixed
    return history.last_hit(db, finding.id) > max(history.standing(db, finding.id).since, fixed)
