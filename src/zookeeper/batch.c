#include "postgres.h"

#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "worker/process.h"
#include "zookeeper/batch.h"
#include "zookeeper/greeting.h"
#include "zookeeper/reply.h"
#include "zookeeper/vigil.h"
#include "zookeeper/writer.h"
#include "zookeeper/writes.h"

/* A run or a message takes no more once it has reached one of these. */
#define RUN_REQUESTS 128
#define MESSAGE_BYTES (WRITER_QUEUE_BYTES / 4)

#define MAX_MEMBERS 1024

#define FAST_COMMIT_US 400

typedef struct Outcome
{
	dlist_node link;
	int64	   position;
	Bytes	   answers; /* not passed on yet */
	char	   message[FLEXIBLE_ARRAY_MEMBER];
} Outcome;

static WriterSegment *shared;
static shm_mq_handle *to_writer;
static shm_mq_handle *from_writer;

static StringInfoData message; /* empty unless it is still being sent */
static dlist_head	  outcomes;
static uint32		  outcomes_received;
static Vigil		  vigil;

/* The connections whose runs are not answered yet: a ring, oldest first. */
static Connection *members[MAX_MEMBERS];
static int		   first_member;
static int		   member_count;

#define member(index) members[(first_member + (index)) % MAX_MEMBERS]

bool
batch_start_writer(void)
{
	BackgroundWorker		writer = process_describe("pg_coord writer", "coord_writer_main");
	BackgroundWorkerHandle *handle;
	MemoryContext			outer;
	dsm_segment			   *segment;
	bool					started;

	if (shared != NULL)
		return true;
	outer = MemoryContextSwitchTo(TopMemoryContext);
	segment = dsm_create(sizeof(WriterSegment), 0);
	shared = dsm_segment_address(segment);
	pg_atomic_init_u64(&shared->committing, 0);
	shm_mq_set_sender(shm_mq_create(shared->runs, WRITER_QUEUE_BYTES), MyProc);
	shm_mq_set_receiver(shm_mq_create(shared->outcomes, WRITER_QUEUE_BYTES), MyProc);

	writer.bgw_main_arg = UInt32GetDatum(dsm_segment_handle(segment));
	writer.bgw_notify_pid = MyProcPid;
	started = RegisterDynamicBackgroundWorker(&writer, &handle);
	if (started)
	{
		to_writer = shm_mq_attach((shm_mq *) shared->runs, segment, handle);
		from_writer = shm_mq_attach((shm_mq *) shared->outcomes, segment, handle);
		initStringInfo(&message);
	}
	else
	{
		dsm_detach(segment);
		shared = NULL;
	}
	MemoryContextSwitchTo(outer);
	return started;
}

/*
 * Patience grows while a request is parked, so that it gets its turn at a row that is always held
 * by someone. It stays below the time parked, so it is not spent on the same holder twice.
 */
static int32
patience_of(const Connection *connection)
{
	Moment parked_ms =
		connection->parked_since ? (clock_now() - connection->parked_since) / 1000 : 0;

	return (int32) Min(Max(parked_ms / 2, WRITER_MIN_PATIENCE_MS), WRITER_MAX_PATIENCE_MS);
}

/* The writes that its frames begin with. */
static Bytes
leading_writes(const Connection *connection)
{
	Bytes rest = connection_frames(connection);
	Bytes writes = {rest.start, 0};
	Bytes body;
	int32 xid;
	int32 opcode;

	for (int count = 0; count < RUN_REQUESTS && writes.length < MESSAGE_BYTES; count++)
	{
		if (decode_frame(rest, REQUEST_MAX_BYTES, &body) != FRAME_COMPLETE ||
			!decode_header(body, &xid, &opcode) || !writes_include(opcode))
			break;
		writes.length += message_take(&rest, FRAME_PREFIX_BYTES + body.length).length;
	}
	return writes;
}

static void
add_run(Connection *connection)
{
	Bytes	  frames = connection->promised ? (Bytes){"", 0} : leading_writes(connection);
	Run		  run = {.session = connection->session,
					 .timeout_ms = connection->timeout_ms,
					 .patience_ms = patience_of(connection),
					 .retried = connection->parked_since != 0,
					 .frames_length = frames.length,
					 .address = connection->address};
	ListCell *identity;

	memcpy(run.password, connection->password, PASSWORD_BYTES);
	foreach (identity, connection->caller.identities)
		run.identities_length += strlen(lfirst(identity)) + 1;
	appendBinaryStringInfo(&message, (char *) &run, sizeof(run));
	foreach (identity, connection->caller.identities)
		appendBinaryStringInfo(&message, lfirst(identity), (int) strlen(lfirst(identity)) + 1);
	appendBinaryStringInfo(&message, frames.start, (int) frames.length);

	if (member_count == 0)
		vigil_begin(&vigil, FAST_COMMIT_US);
	member(member_count++) = connection;
	connection_set_turn(connection, TURN_WRITER);
}

/* Returns whether the whole message has gone, or come. */
static bool
is_through(shm_mq_result result)
{
	if (result == SHM_MQ_DETACHED)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN),
				errmsg("terminating the pg_coord listener because its writer has exited"));
	return result == SHM_MQ_SUCCESS;
}

static bool
can_add_run(void)
{
	return connection_first(TURN_QUEUED) && member_count < MAX_MEMBERS &&
		   message.len < MESSAGE_BYTES;
}

/* If the queue is full, the writer sets our latch once it has made room. */
void
batch_submit(void)
{
	while (message.len > 0 || can_add_run())
	{
		if (message.len == 0)
			while (can_add_run())
				add_run(connection_first(TURN_QUEUED));
		if (!is_through(shm_mq_send(to_writer, message.len, message.data, true, true)))
			return;
		resetStringInfo(&message);
	}
}

bool
batch_exchange(void)
{
	void *start;
	Size  length;

	while (is_through(shm_mq_receive(from_writer, &length, &start, true)))
	{
		Outcome *outcome =
			MemoryContextAlloc(connection_context, offsetof(Outcome, message) + length);

		outcome->answers = (Bytes){memcpy(outcome->message, start, length), length};
		message_read(&outcome->answers, &outcome->position);
		dlist_push_tail(&outcomes, &outcome->link);
		outcomes_received++;
		vigil_end(&vigil);
	}
	return !dlist_is_empty(&outcomes);
}

bool
batch_is_imminent(void)
{
	return member_count == 1 && vigil_polls(&vigil);
}

bool
batch_includes(int64 session)
{
	for (int i = 0; i < member_count; i++)
		if (member(i)->session == session)
			return true;
	return false;
}

bool
batch_is_unreported_in(Snapshot snapshot)
{
	uint64		  committing = pg_atomic_read_u64(&shared->committing);
	int32		  unreported = (int32) ((uint32) (committing >> 32) - outcomes_received);
	TransactionId xid = (TransactionId) committing;

	return unreported > 1 ||
		   (unreported == 1 && TransactionIdIsValid(xid) && !XidInMVCCSnapshot(xid, snapshot));
}

static void
end_run(Connection *connection, const Answer *last)
{
	first_member = (first_member + 1) % MAX_MEMBERS;
	member_count--;
	if (last->status == ZK_WOULD_BLOCK)
		connection_park(connection, last->wasted_us);
	else
		connection_set_turn(connection, TURN_READY);
}

static void
pass_on(Connection *connection, Status status, Bytes body)
{
	Reply reply;

	if (!connection->promised)
	{
		reply = reply_begin(connection);
		appendBinaryStringInfo(reply.out, body.start, (int) body.length);
		reply_end(connection, &reply, status);
	}
	else
		greeting_conclude(connection, status == ZK_OK);
}

/* Returns whether it has passed on all. */
static bool
pass_on_through(Outcome *outcome, size_t logged)
{
	while (outcome->answers.length > 0)
	{
		Bytes  rest = outcome->answers;
		Answer answer;
		Bytes  body;

		message_read(&rest, &answer);
		if (answer.logged > logged)
			return false;
		body = message_take(&rest, answer.body_length);
		outcome->answers = rest;
		if (answer.status == ZK_WOULD_BLOCK || answer.status == ZK_NOT_RUN)
			end_run(member(0), &answer);
		else if (member(0)->phase != PHASE_CLOSED)
			pass_on(member(0), answer.status, body);
	}
	return true;
}

void
batch_reply_before(int64 position, size_t offset)
{
	while (!dlist_is_empty(&outcomes))
	{
		Outcome *outcome = dlist_head_element(Outcome, link, &outcomes);

		if (outcome->position > position ||
			!pass_on_through(outcome, outcome->position == position ? offset : SIZE_MAX))
			return;
		dlist_delete(&outcome->link);
		pfree(outcome);
	}
}

void
batch_reply_to_all(void)
{
	batch_reply_before(PG_INT64_MAX, SIZE_MAX);
}
