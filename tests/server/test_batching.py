import asyncio

from roadeta.server.batching import Batcher


def test_requests_at_once_share_a_call_by_version_and_one_at_fault_fails_alone():
    calls = []

    def invert(version, items):
        calls.append((version, items))
        return [1 / item for item in items]

    async def ask():
        batcher = Batcher(asyncio.get_running_loop())
        asked = [("old", 1), ("new", 4), ("old", 0), ("old", 2)]
        results = await asyncio.gather(*(batcher.submit(invert, *each) for each in asked), return_exceptions=True)
        batcher.close()
        return results

    one, four, zero, two = asyncio.run(ask())
    assert (one, four, two, type(zero)) == (1, 0.25, 0.5, ZeroDivisionError)
    assert (calls[0], calls[-1]) == (("old", [1, 0, 2]), ("new", [4]))
