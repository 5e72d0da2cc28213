"""An ordinary Alembic environment: nothing in it is for comind-pg."""

import os

from alembic import context
from shop_tables import Base
from sqlalchemy import NullPool, create_engine

if context.is_offline_mode():
    context.configure(dialect_name="postgresql", literal_binds=True)
    with context.begin_transaction():
        context.run_migrations()
else:
    with create_engine(os.environ["SHOP_OWNER_URL"], poolclass=NullPool).connect() as connection:
        context.configure(connection, target_metadata=Base.metadata, include_schemas=True)
        with context.begin_transaction():
            context.run_migrations()
