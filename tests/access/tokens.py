"""The tokens of the test server. `shop` and `payroll` are its projects."""

from hashlib import sha256

ROLES = ("ingest", "read", "pin")
GRANTS = {
    "admin": {"roles": ROLES},
    "shop-team": {"roles": ROLES, "projects": ["shop"]},
    "hr-team": {"roles": ROLES, "projects": ["payroll"]},
    **{f"only-{role}": {"roles": [role]} for role in ROLES},
    **{f"all-but-{role}": {"roles": sorted({*ROLES} - {role})} for role in ROLES},
}


def secret(name):
    return sha256(name.encode()).hexdigest()


def bearer(name):
    return {"authorization": f"Bearer {secret(name)}"} if name else {}


TOKENS = {name: {"token": secret(name), **grant} for name, grant in GRANTS.items()}
