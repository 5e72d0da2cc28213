"""Every error that the package raises on purpose."""


class ComindError(Exception):
    """The base of all comind-pg errors."""


class InvalidInputError(ComindError, ValueError):
    """An argument or a file breaks a rule. Nothing was changed."""


class NotFoundError(ComindError, LookupError):
    """The tenant has nothing with that id or name."""


class ConfigurationError(ComindError):
    """A setting is missing, unknown or impossible."""


class DatabaseError(ComindError):
    """PostgreSQL refused or failed a call."""


class DatabaseUnavailableError(DatabaseError):
    """The database cannot be reached, or the embedded one cannot be started."""


class SchemaError(DatabaseError):
    """The database lacks pgvector or the schema that this version needs."""


class EmbeddingError(ComindError):
    """The embedder cannot be used, or gave something that is not a usable vector."""


class EmbedderUnavailableError(EmbeddingError):
    """The embedder is down for now. Writes and recalls go on by words alone."""


class EmbedderMismatchError(EmbeddingError):
    """The tenant's vectors come from another model than the client's."""


class UnknownArgumentError(InvalidInputError, TypeError):
    """A method was given an argument, such as a filter, that it does not have."""
