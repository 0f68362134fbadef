/* Releasing what a session holds, through the layers that gave it. */
#include "postgres.h"

#include "log/changelog.h"
#include "session/internal.h"

/* Some thousands of nodes. Other duties wait meanwhile, and a transaction's records are limited. */
#define RELEASE_BATCH_BYTES ((size_t) 1024 * 1024)

static SessionHolding holdings[HOLDING_KINDS];

void
session_register_holding(HoldingKind kind, SessionHolding release)
{
	holdings[kind] = release;
}

CoordResult
session_pace_release(const Caller *caller, size_t began_at)
{
	if (caller->privileged && changelog_pending_length() - began_at > RELEASE_BATCH_BYTES)
		return fail(RESULT_WOULD_BLOCK, "the session holds more than one transaction releases");
	return RESULT_OK;
}

CoordResult
session_release_holdings(Caller *caller, int64 id)
{
	CoordResult outcome = RESULT_OK;

	for (int kind = 0; kind < HOLDING_KINDS; kind++)
	{
		CoordResult result = holdings[kind](caller, id);

		if (result != RESULT_OK)
			outcome = result;
	}
	return outcome;
}
