"""The browsers that are signed in. Every API process asks here, so a sign-out holds for all at once."""

from sqlalchemy import delete, select

from models_store.database import Database
from models_store.tables import Now, SignIn, new_id

MOST_SIGN_INS = 200
"""For each key, so that one key's sign-ins never end another's."""


class SignIns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, owner: str, seconds: float) -> str:
        """The id of a new sign-in that lasts so long. Past `MOST_SIGN_INS`, the `owner`'s oldest ones end."""
        sign_in_id, is_own = f"{owner}-{new_id()}", SignIn.id.startswith(f"{owner}-")
        oldest = select(SignIn.id).where(is_own).order_by(SignIn.expires_at.desc()).offset(MOST_SIGN_INS - 1)
        with self._database.transaction() as session:
            session.execute(delete(SignIn).where((SignIn.expires_at < Now()) | SignIn.id.in_(oldest)))
            session.add(SignIn(id=sign_in_id, expires_at=Now() + seconds))
        return sign_in_id

    def lasts(self, sign_in_id: str) -> bool:
        with self._database.transaction() as session:
            lasting = select(SignIn.id).where(SignIn.id == sign_in_id, SignIn.expires_at > Now())
            return session.scalar(lasting) is not None

    def end(self, sign_in_id: str) -> None:
        with self._database.transaction() as session:
            session.execute(delete(SignIn).where(SignIn.id == sign_in_id))
