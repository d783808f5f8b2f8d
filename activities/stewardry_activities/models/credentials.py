"""Reading the credentials that a model's key and headers name."""

from stewardry.config.models import Model
from stewardry_activities.credentials.call import CallCredentials, Resolved
from stewardry_activities.models.errors import ModelError, NoModelCredential
from stewardry_activities.tools.source import NoCredential, Unsent


async def resolved(model: Model, credentials: CallCredentials) -> Resolved:
    """Raises `ModelError`."""
    try:
        return await credentials.read(model.credentials, [model.api_key or "", *model.headers.values()])
    except NoCredential as error:
        raise NoModelCredential(str(error)) from None
    except Unsent as error:
        raise ModelError("passing", str(error)) from None
