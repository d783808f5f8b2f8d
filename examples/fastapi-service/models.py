"""The shop's own database, which knows nothing of agents."""

import os
from collections.abc import Iterator

from sqlalchemy import ForeignKey, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

engine = create_engine(os.environ.get("SHOP_DATABASE_URL", "sqlite:///shop.db"))


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    item: Mapped[str]
    cents: Mapped[int]
    refunds: Mapped[list["Refund"]] = relationship()

    @property
    def refunded_cents(self) -> int:
        return sum(refund.cents for refund in self.refunds)


class Refund(Base):
    __tablename__ = "refunds"

    key: Mapped[str] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"))
    cents: Mapped[int]


def get_session() -> Iterator[Session]:
    """A transaction for one request or one tool call. It commits unless that raises."""
    with Session(engine) as session, session.begin():
        yield session


def create_tables() -> None:
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.merge(Order(id=7, item="teapot", cents=8000))
