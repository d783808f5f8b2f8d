import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/lookups.py"))
LOOKUPS = BENCHMARK["LEDGER"] | BENCHMARK["OTHERS"]
_PAGES = "select sum(pg_stat_get_xact_blocks_fetched(oid)) from pg_class where relnamespace = 'stewardry'::regnamespace"


async def pages_read(sql, lookup, task, plans):
    """The pages of tables and indexes that a lookup reads, once it has run before."""
    connection = await sql.connection()
    await connection.execute(f"set local plan_cache_mode = {plans}")
    await lookup(sql, task)
    before = await connection.fetchval(_PAGES)
    await lookup(sql, task)
    return await connection.fetchval(_PAGES) - before


@pytest.mark.slow
@pytest.mark.release
async def test_no_lookup_reads_much_more_beside_ten_times_as_many_rows_of_others(servers):
    async with BENCHMARK["filled"](servers, 1500) as small, BENCHMARK["filled"](servers, 15_000) as large:
        pages = {
            (name, plans): [await database.write(pages_read, lookup, task, plans) for database, task in (small, large)]
            for name, lookup in LOOKUPS.items()
            for plans in ("force_custom_plan", "force_generic_plan")
        }

    # An index of ten times the rows may be a level deeper.
    assert {case: counts for case, counts in pages.items() if not 0 < counts[1] <= 2 * counts[0] + 10} == {}
