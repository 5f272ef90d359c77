import asyncio
from contextlib import AsyncExitStack

import pytest

from stream_app import limits
from stream_app.web import api
from stream_app.web.service import Overloaded


def test_past_the_limit_of_requests_in_flight_the_answer_is_429_until_some_finish():
    async def crowd():
        admission = api.Admission()
        async with AsyncExitStack() as in_flight:
            await in_flight.enter_async_context(admission.admit(limits.REQUESTS_IN_FLIGHT))
            with pytest.raises(Overloaded) as refused:
                await in_flight.enter_async_context(admission.admit())
        async with admission.admit():
            return api.failure(refused.value)

    response = asyncio.run(crowd())
    assert (response.status, response.headers["Retry-After"]) == (429, "1")
