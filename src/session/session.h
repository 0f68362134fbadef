/*
 * Sessions.
 *
 * A session is a durable row and a deadline in shared memory (deadline.h). Its life:
 *
 *	 open		the row is written; the deadline starts when that commits
 *	 expiring	the deadline passed; callers wait, since nothing is durable yet
 *	 expired	a tombstone has committed; callers get RESULT_SESSION_EXPIRED
 *	 gone		what it held is released, and its row and tombstone are deleted
 *
 * Closing goes from open to gone in the caller's transaction.
 *
 * Invariants:
 * - Whoever gives a session something to hold has its row locked (session_use). The row is deleted
 *	 under an exclusive lock, so nothing can outlive its session.
 * - Only the worker writes tombstones, and nobody locks them, so no transaction delays the fact of
 *	 an expiry. It can delay only the release of the rows that it holds.
 */
#ifndef COORD_SESSION_H
#define COORD_SESSION_H

#include "base/sleeper.h"
#include "store/store.h"

#define SESSION_MIN_TIMEOUT_MS 100
#define SESSION_MAX_TIMEOUT_MS (24 * 60 * 60 * 1000)
#define SESSION_NAME_MAX_BYTES 1024

typedef struct Session
{
	RowId		row;
	int64		id;
	TimestampTz opened_at;
	int32		timeout_ms; /* 0 for none, only with a connection */
	Oid			owner;		/* InvalidOid for a client that has no role */
	int32		pid;		/* the process whose exit ends it, or 0 */
	const char *name;
	bytea	   *secret; /* SESSION_SECRET_BYTES from a strong source */
} Session;

/* The first half names the channel. The second is the password of a client that has no role. */
#define SESSION_SECRET_BYTES 32

typedef struct SessionChannel
{
	uint8 bytes[SESSION_SECRET_BYTES / 2];
} SessionChannel;

#define SESSION_PASSWORD_BYTES (SESSION_SECRET_BYTES - sizeof(SessionChannel))

/* The kinds of things that a session holds, in the order of their locks. */
typedef enum HoldingKind
{
	HOLDING_MEMBERSHIPS,
	HOLDING_NODES,
	HOLDING_WATCHES,
	HOLDING_KINDS
} HoldingKind;

/*
 * Releases all of one kind that the session holds. For an impatient caller it releases what it can
 * and fails with RESULT_WOULD_BLOCK if some is left; it is then called again.
 */
typedef CoordResult (*SessionHolding)(Caller *caller, int64 session);

/*
 * For a SessionHolding that began at this changelog_pending_length: RESULT_WOULD_BLOCK once the
 * worker has done enough for one transaction.
 */
extern CoordResult session_pace_release(const Caller *caller, size_t began_at);

extern void session_register_holding(HoldingKind kind, SessionHolding release);

/* The session belongs to caller->role. Fails with RESULT_BAD_ARGUMENT or RESULT_PAST_LIMIT. */
extern CoordResult session_open(Caller *caller, int64 timeout_ms, const char *name,
								bool close_on_disconnect, Session *session);

/*
 * The same for a client without a role, which may have been told its id and password already. The
 * id is from counter_next, and the timeout is within bounds.
 */
extern CoordResult session_open_as(int64 id, const char *password, int32 timeout_ms,
								   const char *name);

/* The SESSION_PASSWORD_BYTES that it was opened with. */
extern const char *session_password(const Session *session);

/*
 * A heartbeat. Touches no table and needs no transaction, if the caller is the session's owner or
 * privileged, and is impatient. Fails with RESULT_SESSION_EXPIRED or RESULT_NOT_ALLOWED, and for an
 * impatient caller with RESULT_WOULD_BLOCK while the session is expiring.
 */
extern CoordResult session_renew(Caller *caller, int64 id);

/* The same for anyone's session, without renewing it. */
extern CoordResult session_check_alive(Caller *caller, int64 id);

/* Renews the session and keeps it from going until the transaction ends. session may be NULL. */
extern CoordResult session_use(Caller *caller, int64 id, Session *session);

/* The same, and takes turns with others who use it exclusively. */
extern CoordResult session_use_exclusively(Caller *caller, int64 id, Session *session);

/* Reads the row, which an expired session may still have. Checks no permission. */
extern bool session_find(int64 id, Session *session);

/* An impatient caller must roll back after RESULT_WOULD_BLOCK, or try again. */
extern CoordResult session_close(Caller *caller, int64 id);

/* Sends a JSON payload on the session's channel and wakes its sleepers, if this commits. */
extern void session_notify(int64 id, const char *payload);

/* Woken by session_notify and by the session's end. */
extern SleepKey session_sleep_key(int64 id);

/* Whether the caller may use a session of that owner. */
extern bool session_permits(const Caller *caller, Oid owner);

/* Renews the session and gives its channel's name. Until someone has it, notices are not sent. */
extern CoordResult session_reveal_channel(Caller *caller, int64 id, char **name);

extern SessionChannel session_channel(const Session *session);
extern char			 *session_channel_name(const SessionChannel *channel);

#endif
